import { release, runJob, threadCounts } from "@baton/packs";
import { limits } from "@baton/protocol";
import { fileEntry } from "../tree.ts";
import { type OnChunk, type Reading, type Source, settledStamp } from "./disk.ts";
import { startsDatabase } from "./sqlite.ts";

/** Opening a file costs about as much as reading this many bytes. */
const bytesPerFile = 4 * 1024;

/**
 * Reads and hashes files of one chunk in batches, on threads. It gives a reading for each file that plainly held still.
 * The others, and databases, are left to a careful read.
 */
export async function readSmallFiles(
  sources: Iterable<Source>,
  sizeOf: (source: Source) => number,
  onReading: (reading: Reading) => void,
  onChunk: OnChunk,
): Promise<void> {
  const start = (batch: Source[], weight: number): (() => Promise<void>) => {
    const sizes = batch.map(sizeOf);
    const startMs = Date.now();
    const job = runJob(
      "readFiles",
      { paths: batch.map(({ absolute }) => absolute), sizes, within: batch[0]?.within },
      weight,
    );
    job.catch(() => {});
    return async (): Promise<void> => {
      const { bytes, files } = await job;
      let offset = 0;
      for (const [at, { path }] of batch.entries()) {
        const [file, size = 0] = [files[at], sizes[at]];
        const content = bytes.subarray(offset, offset + size);
        offset += size;
        const stamp = file && settledStamp(file, startMs);
        if (!stamp || startsDatabase(content)) continue;
        onReading({ entry: fileEntry(path, file.mode, size, size > 0 ? [file.hash] : []), stamp });
        if (size > 0) await onChunk(file.hash, content);
      }
      release(bytes);
    };
  };

  // Results are taken in order, so that neighbours in the tree are neighbours in a pack.
  const started: (() => Promise<void>)[] = [];
  let batch: Source[] = [];
  let weight = 0;
  for (const source of sources) {
    batch.push(source);
    weight += sizeOf(source) + bytesPerFile;
    if (weight < limits.readBytes) continue;
    started.push(start(batch, weight));
    [batch, weight] = [[], 0];
    if (started.length > threadCounts.reading) await started.shift()?.();
  }
  if (batch.length > 0) started.push(start(batch, weight));
  for (const finish of started) await finish();
}
