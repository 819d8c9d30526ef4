import { limits } from "@baton/protocol";
import { sameEntry } from "../tree.ts";
import { KeepsChanging, lstat, type OnChunk, type Reading, readOnce, readStart, type Source } from "./disk.ts";
import type { Pacer } from "./pacer.ts";

const magic = Buffer.from("SQLite format 3\0");
const smallestPageBytes = 512;

/** A database is whole only together with the files of these suffixes, all from one instant. */
export const journalSuffixes = ["-journal", "-wal"];

/** The database that this would be a journal of, going by its name. */
export function databaseOf(path: string): string | undefined {
  return /^(.+)-(?:journal|wal)$/s.exec(path)?.[1];
}

export function isDatabase(absolute: string, size = sizeOfFile(absolute)): boolean {
  return size > 0 && size % smallestPageBytes === 0 && startsDatabase(readStart(absolute, magic.length));
}

export function startsDatabase(bytes: Uint8Array): boolean {
  return bytes[0] === magic[0] && magic.equals(bytes.subarray(0, magic.length));
}

function sizeOfFile(absolute: string): number {
  const stats = lstat(absolute);
  return stats?.isFile() ? stats.size : 0;
}

/**
 * Reads a database and its journals as a crash would have left them, which SQLite opens. They must read the same twice:
 * a busy database changes many times within one tick of its stamp. A write-ahead log may grow meanwhile.
 */
export async function readDatabase(
  database: Source,
  pacer: Pacer,
  onChunk?: OnChunk,
): Promise<Map<string, Reading | undefined>> {
  const sources = ["", ...journalSuffixes].map((suffix) => ({
    path: database.path + suffix,
    absolute: database.absolute + suffix,
    within: database.within,
  }));
  for (let attempt = 1; attempt <= limits.maxFileReads; attempt++) {
    const readings = new Map<string, Reading | undefined>();
    for (const source of sources) readings.set(source.path, await readOnce(source, pacer, onChunk));
    let isStill = true;
    for (const source of sources) {
      const first = readings.get(source.path)?.entry;
      const maxBytes = source.path === `${database.path}-wal` ? first?.size : undefined;
      isStill &&= sameEntry((await readOnce(source, pacer, undefined, maxBytes))?.entry, first);
    }
    if (isStill) return readings;
  }
  throw new KeepsChanging(database.path);
}
