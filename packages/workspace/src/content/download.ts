import { type BlobStore, type FileEntry, limits } from "@baton/protocol";

export interface Piece {
  entry: FileEntry;
  /** Absent in the one piece of an empty file. */
  hash: string | undefined;
  bytes: Uint8Array;
  last: boolean;
}

/** The content of files, in order, fetched in batches so that memory holds one batch at most. */
export async function* download(entries: Iterable<FileEntry>, blobs: BlobStore): AsyncGenerator<Piece> {
  let batch: Omit<Piece, "bytes">[] = [];
  let batchBytes = 0;
  async function* flush(): AsyncGenerator<Piece> {
    const hashes = [...new Set(batch.flatMap((piece) => piece.hash ?? []))];
    const contents = hashes.length > 0 ? await blobs.get(hashes) : [];
    const byHash = new Map<string | undefined, Uint8Array | undefined>(hashes.map((hash, at) => [hash, contents[at]]));
    for (const piece of batch) yield { ...piece, bytes: byHash.get(piece.hash) ?? new Uint8Array() };
    batch = [];
    batchBytes = 0;
  }
  for (const entry of entries) {
    const count = Math.max(1, entry.chunks.length);
    for (let index = 0; index < count; index++) {
      // The sizes of single chunks aren't known, so the average stands in.
      const size = Math.ceil(entry.size / count);
      if (batchBytes + size > limits.readBytes || batch.length === limits.blobBatchCount) yield* flush();
      batch.push({ entry, hash: entry.chunks[index], last: index === count - 1 });
      batchBytes += size;
    }
  }
  yield* flush();
}

/** Each file whole, for files known to be small. */
export async function* downloadWhole(
  entries: Iterable<FileEntry>,
  blobs: BlobStore,
): AsyncGenerator<[FileEntry, Uint8Array]> {
  let parts: Uint8Array[] = [];
  for await (const { entry, bytes, last } of download(entries, blobs)) {
    parts.push(bytes);
    if (!last) continue;
    yield [
      entry,
      parts.length === 1 ? bytes : new Uint8Array(await new Blob(parts as Uint8Array<ArrayBuffer>[]).arrayBuffer()),
    ];
    parts = [];
  }
}

/** A small file of settings in a tree. Anything else at that path counts as empty. */
export async function downloadText(
  entry: FileEntry | undefined,
  blobs: BlobStore,
  maxBytes: number = limits.maxTextFileBytes,
): Promise<string> {
  if (entry?.kind !== "file" || entry.size > maxBytes) return "";
  for await (const [, bytes] of downloadWhole([entry], blobs)) return new TextDecoder().decode(bytes);
  return "";
}
