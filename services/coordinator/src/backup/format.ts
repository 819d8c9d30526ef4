// A backup is gzipped JSON lines: a header, batches of rows, the packs, and an end that proves it whole. A pack's bytes
// follow its line. Packs are compressed already, so they have gzip members of their own, in which they are only copied.
import { pipeline, type Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { constants, createGunzip, createGzip } from "node:zlib";
import { collectAfter, release } from "@baton/packs";
import { type BackupPart, BatonError, limits, messageOf, version } from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import pMap, { pMapIterable } from "p-map";
import type { Places } from "../storage/places/places.ts";
import { type DumpedPack, dumpRows, hasPacks, type Rows, readSchemaNumber } from "../store/dump.ts";
import { holdFiles, releaseFiles } from "../store/files/packs.ts";
import { randomId } from "../store/identity.ts";
import type { Store } from "../store/store.ts";
import { ByteReader } from "./byte-reader.ts";
import { type BackedUpPack, backUpPack } from "./packs.ts";

const format = 2;
/** Any other gzipped file is refused by its first line, however large it is. */
const maxHeaderBytes = 4096;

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

const lineOf = (value: object): Buffer => Buffer.from(`${JSON.stringify(value)}\n`);

/** One gzip member. It is streamed, since `gzip()` keeps its whole result until a full garbage collection. */
function compress(parts: Uint8Array[], level = constants.Z_BEST_SPEED): Readable {
  const size = parts.reduce((sum, { length }) => sum + length, constants.Z_MIN_CHUNK);
  const member = createGzip({ level, chunkSize: Math.min(size, limits.backup.partBytes) });
  for (const part of parts) member.write(part);
  return member.end();
}

async function* memberOfPacks(packs: BackedUpPack[]): AsyncGenerator<Uint8Array> {
  const parts = packs.flatMap(({ pack, bytes }) => [lineOf({ pack, length: bytes.length }), bytes]);
  // Each write is a trip to a thread, which small packs share.
  yield* compress(packs.length > 1 ? [Buffer.concat(parts)] : parts, constants.Z_NO_COMPRESSION);
  for (const { bytes } of packs) release(bytes);
}

/** The file's bytes, and then each pack that was found damaged. */
export async function* writeBackup(source: Source): AsyncGenerator<BackupPart> {
  const { store, places, clock } = source;
  const { concurrency } = limits.backup;
  const problems: string[] = [];
  async function readPack(dumped: DumpedPack): Promise<BackedUpPack> {
    const { bytes, problem } = await backUpPack(store.keys, places, dumped);
    if (problem) problems.push(problem);
    return { pack: dumped.id, bytes };
  }
  async function memberOf(dumped: Rows | DumpedPack[]): Promise<Iterable<Uint8Array> | AsyncIterable<Uint8Array>> {
    if ("rows" in dumped) return compress([lineOf(dumped)]).toArray();
    return memberOfPacks(await pMap(dumped, readPack, { concurrency }));
  }
  const memberOfLine = async (value: object): Promise<Buffer> => buffer(compress([lineOf(value)]));

  const header: Header = { batonBackup: format, version, schema: await readSchemaNumber(store.sql), atMs: clock.now() };
  yield { bytes: await memberOfLine(header), problem: "" };
  const letGo = await holdPacks(source);
  const dump = dumpRows(store);
  try {
    for await (const member of pMapIterable(dump, memberOf, { concurrency })) {
      for await (const bytes of member) {
        yield { bytes, problem: "" };
        collectAfter(bytes);
      }
    }
  } finally {
    // The mapper leaves its input open when the reader goes away.
    await dump.return(undefined);
    await letGo();
  }
  yield { bytes: await memberOfLine({ end: true }), problem: "" };
  for (const problem of problems) yield { bytes: new Uint8Array(), problem };
}

export const damaged = (why: string, cause?: unknown): BatonError =>
  new BatonError("invalid", `This is not a whole Baton backup (${why}). Nothing was restored.`, { cause });

async function* parse(
  input: AsyncIterable<Uint8Array>,
): AsyncGenerator<Partial<Header & Rows & BackedUpPack & { end: true }>> {
  const reader = new ByteReader(pipeline(input, createGunzip({ chunkSize: limits.backup.partBytes }), () => {}));
  try {
    for (let text = await reader.line(maxHeaderBytes); text; text = await reader.line(limits.backup.maxLineBytes)) {
      const line = JSON.parse(text);
      if (line.pack && !(line.length <= 2 * limits.maxPackBytes)) throw damaged("a pack is too large");
      yield line.pack ? { pack: line.pack, bytes: await reader.bytes(line.length) } : line;
    }
  } catch (cause) {
    throw cause instanceof BatonError ? cause : damaged(messageOf(cause).slice(0, 200), cause);
  }
}

export async function readBackup(
  input: AsyncIterable<Uint8Array>,
): Promise<{ header: Header; batches: AsyncIterator<Rows | BackedUpPack> }> {
  const lines = parse(input);
  const { value: header } = await lines.next();
  if (typeof header?.batonBackup !== "number") throw damaged("it has no header");
  if (header.batonBackup > format) throw tooNew(header);
  async function* batches(): AsyncGenerator<Rows | BackedUpPack> {
    let ended = false;
    for await (const line of lines) {
      ended = line.end === true;
      if (!ended) yield line as Rows | BackedUpPack;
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
