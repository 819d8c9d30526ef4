import type { Blob } from "./gen/baton/v1/files.ts";

/** One session's blobs. Callers keep each call within `limits.blobBatchBytes` and `limits.blobBatchCount`. */
export interface BlobStore {
  put(blobs: readonly Blob[]): Promise<void>;
  /** In the order asked. Rejects if one is missing. */
  get(hashes: readonly string[]): Promise<Uint8Array[]>;
}
