import { wholeFileBytes } from "@baton/packs";
import { readingCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import { hasErrno, KeepsChanging, type OnChunk, type Reading, readFile, type Source } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";
import { readSmallFiles } from "../disk/read-small.ts";
import { databaseOf, isDatabase, journalSuffixes, readDatabase } from "../disk/sqlite.ts";

export interface Readings {
  /** Undefined for a file that is gone. */
  byPath: PathMap<Reading | undefined>;
  /** Files that could not be read, and keep their earlier version. */
  stale: string[];
}

/** Fewer files than this are read one by one. */
const minBatchedFiles = 32;

/** Reads the files that may have changed. `sizes` has every path that the checkpoint holds, or at least these. */
export async function readChanged(
  sources: PathMap<Source>,
  sizes: ReadonlyMap<string, number>,
  pacer: Pacer,
  onChunk: OnChunk,
): Promise<Readings> {
  const byPath = new PathMap(readingCodec, sources.paths);
  const stale = new Set<string>();
  const sizeOf = ({ path }: Source): number => sizes.get(path) ?? 0;
  function* small(): Generator<Source> {
    for (const source of sources.values()) {
      if (sizeOf(source) <= wholeFileBytes && !source.rewrite && !databaseOf(source.path)) yield source;
    }
  }
  if (sources.size >= minBatchedFiles) {
    await readSmallFiles(small(), sizeOf, (reading) => byPath.set(reading.entry.path, reading), onChunk);
  }
  for (const source of sources.values()) {
    if (pacer.due) await pacer.rest();
    if (byPath.has(source.path) || stale.has(source.path)) continue;
    let database: Source | undefined;
    try {
      database = findDatabase(source, sizes);
      if (!database) byPath.set(source.path, await readFile(source, pacer, onChunk));
      else for (const [path, reading] of await readDatabase(database, pacer, onChunk)) byPath.set(path, reading);
    } catch (error) {
      // One busy file must not keep all the others from being stored, and ignoring a file must end its faults.
      if (!(error instanceof KeepsChanging || (source.ignored && hasErrno(error, "EACCES")))) throw error;
      stale.add((database ?? source).path);
      if (database) for (const suffix of journalSuffixes) stale.add(database.path + suffix);
    }
  }
  return { byPath, stale: [...stale] };
}

/** The SQLite database that this file is, or is a journal of. */
function findDatabase(source: Source, sizes: ReadonlyMap<string, number>): Source | undefined {
  if (isDatabase(source.absolute, sizes.get(source.path))) return source;
  const [path, absolute] = [databaseOf(source.path), databaseOf(source.absolute)];
  return path && absolute && sizes.has(path) && isDatabase(absolute)
    ? { path, absolute, within: source.within }
    : undefined;
}
