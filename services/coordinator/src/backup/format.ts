// A backup is gzipped JSON lines: a header, batches of rows, the packs, and an end that proves it whole.
import { pipeline, Readable } from "node:stream";
import { constants, createGunzip, createGzip } from "node:zlib";
import { type BackupPart, BatonError, limits, messageOf, version } from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import split from "split2";
import type { Places } from "../storage/places/places.ts";
import { dumpRows, hasPacks, type Rows, readSchemaNumber } from "../store/dump.ts";
import { holdFiles, releaseFiles } from "../store/files/packs.ts";
import { randomId } from "../store/identity.ts";
import type { Store } from "../store/store.ts";
import { backUpPack, type PackLine } from "./packs.ts";

const format = 2;

export interface Header {
  batonBackup: number;
  version: string;
  /** How many migrations the database had. */
  schema: number;
  atMs: number;
}

interface Source {
  store: Store;
  places: Places;
  clock: Clock;
}

/** Keeps every pack's file from being removed, until the function that it resolves to is called. */
async function holdPacks({ store: { sql }, clock }: Source): Promise<() => Promise<unknown>> {
  if (!(await hasPacks(sql))) return async () => {};
  const id = randomId();
  let timer: Timer;
  const renewLater = (): void => {
    timer = clock.after(limits.storage.backupHoldMs / 3, () => {
      renewLater();
      // If the hold lapses and a pack is removed, the backup names it as missing.
      holdFiles(sql, id).catch(() => {});
    });
  };
  await holdFiles(sql, id);
  renewLater();
  return () => {
    timer.cancel();
    return releaseFiles(sql, id).catch(() => {});
  };
}

async function* linesOf(source: Source, problems: string[]): AsyncGenerator<string> {
  const { store, places, clock } = source;
  const header: Header = { batonBackup: format, version, schema: await readSchemaNumber(store.sql), atMs: clock.now() };
  yield `${JSON.stringify(header)}\n`;
  const release = await holdPacks(source);
  try {
    for await (const dumped of dumpRows(store)) {
      const { line, problem = "" } = "rows" in dumped ? { line: dumped } : await backUpPack(places, dumped);
      if (problem) problems.push(problem);
      yield `${JSON.stringify(line)}\n`;
    }
  } finally {
    await release();
  }
  yield `${JSON.stringify({ end: true })}\n`;
}

/** The file's bytes, and then each pack that was found damaged. An error of either stream is thrown at the reader. */
export async function* writeBackup(source: Source): AsyncGenerator<BackupPart> {
  const problems: string[] = [];
  const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: 256 * 1024 });
  const lines = Readable.from(linesOf(source, problems), { objectMode: false });
  for await (const bytes of pipeline(lines, gzip, () => {})) yield { bytes, problem: "" };
  for (const problem of problems) yield { bytes: new Uint8Array(), problem };
}

export const damaged = (why: string, cause?: unknown): BatonError =>
  new BatonError("invalid", `This is not a whole Baton backup (${why}). Nothing was restored.`, { cause });

async function* parse(input: Readable): AsyncGenerator<Partial<Header & Rows & PackLine & { end: true }>> {
  try {
    yield* pipeline(input, createGunzip({ chunkSize: 1024 * 1024 }), split(JSON.parse), () => {});
  } catch (cause) {
    throw damaged(messageOf(cause).slice(0, 200), cause);
  }
}

export async function readBackup(
  input: Readable,
): Promise<{ header: Header; batches: AsyncIterator<Rows | PackLine> }> {
  const lines = parse(input);
  const { value: header } = await lines.next();
  if (typeof header?.batonBackup !== "number") throw damaged("it has no header");
  if (header.batonBackup > format) throw tooNew(header);
  async function* batches(): AsyncGenerator<Rows | PackLine> {
    let ended = false;
    for await (const line of lines) {
      ended = line.end === true;
      if (!ended) yield line as Rows | PackLine;
    }
    if (!ended) throw damaged("it ends early");
  }
  return { header, batches: batches() };
}

export function tooNew(header: Header): BatonError {
  return new BatonError(
    "conflict",
    `The backup was made by Baton ${header.version}, and this is ${version}. Upgrade Baton.`,
  );
}
