import { closeSync } from "node:fs";
import { buildPack, createFile, type FileStats, finishFile, runJob, threadCounts } from "@baton/packs";
import { type BlobStore, type FileEntry, limits, type PackStore } from "@baton/protocol";
import type { Pacer } from "../disk/pacer.ts";
import { type OnProgress, permissionBits, type ReadonlyTree } from "../tree.ts";

export interface WriteOptions {
  blobs: BlobStore | PackStore;
  pacer: Pacer;
  /** Where a file goes. Nothing may be there: that keeps a write from following a link. */
  placeOf(entry: FileEntry): string;
  /** The time of modification to give each file. */
  dateMs?: number;
  onWritten?(entry: FileEntry, stats: FileStats): void;
  onProgress?: OnProgress | undefined;
}

/** Creating a file costs about as much as writing this many bytes. */
const bytesPerFile = 8 * 1024;

async function fetchPack(blobs: WriteOptions["blobs"], wanted: readonly string[]): Promise<Uint8Array> {
  const hashes = [...new Set(wanted)];
  if (hashes.length === 0) return new Uint8Array();
  if ("getPack" in blobs) return blobs.getPack(hashes);
  return buildPack((await blobs.get(hashes)).map((bytes, at) => ({ hash: hashes[at] as string, bytes })));
}

/** A file of several chunks by itself, and the others in groups of about a pack's size. */
function* groupsOf(files: Iterable<FileEntry>): Generator<FileEntry[]> {
  let group: FileEntry[] = [];
  let weight = 0;
  for (const file of files) {
    if (file.chunks.length > 1) {
      yield [file];
      continue;
    }
    group.push(file);
    weight += file.size + bytesPerFile;
    if (weight < limits.packBytes) continue;
    yield group;
    [group, weight] = [[], 0];
  }
  if (group.length > 0) yield group;
}

async function writeSmall(files: FileEntry[], options: WriteOptions, onBytes: (count: number) => void): Promise<void> {
  const { blobs, placeOf, dateMs } = options;
  const hashes = files.flatMap(({ chunks }) => chunks);
  const bytes = await fetchPack(blobs, hashes);
  const size = files.reduce((sum, file) => sum + file.size, 0);
  const newFiles = files.map((file) => ({
    path: placeOf(file),
    name: file.path,
    mode: file.mode & permissionBits,
    hash: file.chunks[0],
  }));
  const written = await runJob("writeFiles", { bytes, files: newFiles, dateMs }, size + files.length * bytesPerFile);
  for (const [at, stats] of written.files.entries()) options.onWritten?.(files[at] as FileEntry, stats);
  onBytes(size);
}

async function writeLarge(file: FileEntry, options: WriteOptions, onBytes: (count: number) => void): Promise<void> {
  const { chunks, size } = file;
  const step = Math.max(1, Math.min(Math.floor((limits.readBytes * chunks.length) / size), limits.blobBatchCount));
  const fetchFrom = (start: number): Promise<Uint8Array> => {
    const pack = fetchPack(options.blobs, chunks.slice(start, start + step));
    // It is not waited for if the write before it fails.
    pack.catch(() => {});
    return pack;
  };
  const fd = createFile(options.placeOf(file), file.mode & permissionBits);
  try {
    // Fetching a stretch takes longer than writing one, so two are on their way.
    let [next, afterNext] = [fetchFrom(0), fetchFrom(step)];
    for (let start = 0; start < chunks.length; start += step) {
      const bytes = await next;
      [next, afterNext] = [afterNext, fetchFrom(start + 2 * step)];
      onBytes(
        (await runJob("writeChunks", { bytes, fd, name: file.path, hashes: chunks.slice(start, start + step) }, size))
          .size,
      );
    }
    const stats = finishFile(fd, file.mode & permissionBits, options.dateMs);
    options.onWritten?.(file, stats);
  } finally {
    closeSync(fd);
  }
}

/** Fetches some groups of files while threads write others. When it settles, nothing is being written any more. */
export async function writeFiles(files: ReadonlyTree, options: WriteOptions): Promise<void> {
  let totalBytes = 0;
  await options.pacer.each(files.values(), ({ size }) => {
    totalBytes += size;
  });
  let doneBytes = 0;
  const onBytes = (count: number): void => {
    doneBytes += count;
    options.onProgress?.(doneBytes, totalBytes);
  };
  // The lanes share one generator, so the first that fails ends it for all.
  const groups = groupsOf(files.values());
  const lane = async (): Promise<void> => {
    for (const group of groups) {
      const first = group[0] as FileEntry;
      await (first.chunks.length > 1 ? writeLarge(first, options, onBytes) : writeSmall(group, options, onBytes));
      if (options.pacer.due) await options.pacer.rest();
    }
  };
  const outcomes = await Promise.allSettled(Array.from({ length: threadCounts.writing + 1 }, lane));
  for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
}
