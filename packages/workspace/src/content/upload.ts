import { BatonError, type Blob, type BlobStore, limits, messageOf } from "@baton/protocol";

/** Sends the new blobs of one checkpoint, holding one batch at a time. */
export class Upload {
  sentBytes = 0;
  readonly #store: BlobStore;
  readonly #added = new Set<string>();
  #batch: Blob[] = [];
  #batchBytes = 0;

  constructor(store: BlobStore) {
    this.#store = store;
  }

  async add(hash: string, bytes: Uint8Array): Promise<void> {
    if (this.#added.has(hash)) return;
    this.#added.add(hash);
    if (this.#batchBytes + bytes.length > limits.blobBatchBytes || this.#batch.length === limits.blobBatchCount) {
      await this.#flush();
    }
    this.#batch.push({ hash, bytes });
    this.#batchBytes += bytes.length;
    this.sentBytes += bytes.length;
  }

  /** Resolves to the blobs that are left to ride in the append. */
  async finish(): Promise<Blob[]> {
    if (this.#batchBytes > limits.inlineBlobBytes) await this.#flush();
    return this.#batch;
  }

  async #flush(): Promise<void> {
    try {
      await this.#store.put(this.#batch);
    } catch (error) {
      if (error instanceof BatonError) throw error;
      throw new BatonError("unavailable", `Can't upload the workspace's files: ${messageOf(error)}`, { cause: error });
    }
    this.#batch = [];
    this.#batchBytes = 0;
  }
}
