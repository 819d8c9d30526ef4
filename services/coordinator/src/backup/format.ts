// A backup is gzipped JSON lines: a header, batches of rows, and an end that proves it whole.
import { pipeline, Readable } from "node:stream";
import { constants, createGunzip, createGzip } from "node:zlib";
import { BatonError, messageOf, version } from "@baton/protocol";
import split from "split2";
import { dumpRows, type Rows, readSchemaNumber } from "../store/dump.ts";
import type { Store } from "../store/store.ts";

const format = 1;

export interface Header {
  batonBackup: number;
  version: string;
  /** How many migrations the database had. */
  schema: number;
  atMs: number;
}

async function* linesOf(store: Store): AsyncGenerator<string> {
  const header: Header = { batonBackup: format, version, schema: await readSchemaNumber(store.sql), atMs: Date.now() };
  yield `${JSON.stringify(header)}\n`;
  for await (const rows of dumpRows(store)) yield `${JSON.stringify(rows)}\n`;
  yield `${JSON.stringify({ end: true })}\n`;
}

/** An error of either stream is thrown at the reader. */
export function writeBackup(store: Store): AsyncIterable<Buffer> {
  const gzip = createGzip({ level: constants.Z_BEST_SPEED, chunkSize: 256 * 1024 });
  return pipeline(Readable.from(linesOf(store), { objectMode: false }), gzip, () => {});
}

const damaged = (why: string, cause?: unknown): BatonError =>
  new BatonError("invalid", `This is not a whole Baton backup (${why}). Nothing was restored.`, { cause });

async function* parse(input: Readable): AsyncGenerator<Partial<Header & Rows & { end: true }>> {
  try {
    yield* pipeline(input, createGunzip({ chunkSize: 1024 * 1024 }), split(JSON.parse), () => {});
  } catch (cause) {
    throw damaged(messageOf(cause).slice(0, 200), cause);
  }
}

export async function readBackup(input: Readable): Promise<{ header: Header; batches: AsyncIterable<Rows> }> {
  const lines = parse(input);
  const { value: header } = await lines.next();
  if (typeof header?.batonBackup !== "number") throw damaged("it has no header");
  if (header.batonBackup > format) throw tooNew(header);
  async function* batches(): AsyncGenerator<Rows> {
    let ended = false;
    for await (const line of lines) {
      ended = line.end === true;
      if (!ended) yield line as Rows;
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
