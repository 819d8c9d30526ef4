import { BatonError, type Blob, limits, messageOf, type PackStore } from "@baton/protocol";
import type { Cut } from "./format/chunker.ts";
import { runJob, threadCounts } from "./threads/pool.ts";
import { release } from "./threads/release.ts";

/** Sends the new chunks of one checkpoint in packs, a few at a time, while its caller reads on. */
export class Upload {
  /** The content that the store lacked, before compression. */
  sentBytes = 0;
  readonly #store: Pick<PackStore, "missing" | "putPack">;
  readonly #packBytes: number;
  readonly #sending: Promise<void>[] = [];
  /** The chunks that are not stored yet. Of the others the store itself says that it has them. */
  readonly #unsent = new Set<string>();
  readonly #pages = new Set<string>();
  #cuts: Cut[] = [];
  #buffer = Buffer.alloc(0);
  #used = 0;

  constructor(store: Pick<PackStore, "missing" | "putPack">, packBytes: number = limits.packBytes) {
    this.#store = store;
    this.#packBytes = packBytes;
  }

  /** Copies the chunk. Wait for each call before the next. */
  async add({ hash, bytes }: Blob): Promise<void> {
    if (this.#unsent.has(hash)) return;
    this.#unsent.add(hash);
    if (this.#used + bytes.length > this.#packBytes || this.#cuts.length === limits.blobBatchCount) await this.#flush();
    if (this.#used + bytes.length > this.#buffer.length) {
      // Most checkpoints are small, so room for a whole pack is made only once one proves not to be.
      const room = this.#sending.length > 0 || this.#used > limits.inlineBlobBytes ? this.#packBytes : 4 * this.#used;
      const larger = Buffer.allocUnsafe(Math.max(room, this.#used + bytes.length));
      this.#buffer.copy(larger, 0, 0, this.#used);
      this.#buffer = larger;
    }
    this.#buffer.set(bytes, this.#used);
    this.#used += bytes.length;
    this.#cuts.push({ hash, size: bytes.length });
  }

  /** The same for a page of a tree, which is not counted as content. */
  addPage(page: Blob): Promise<void> {
    this.#pages.add(page.hash);
    return this.add(page);
  }

  /** Waits until all is stored, but for a rest of up to `inlineBytes`, which it gives as a pack to ride in the append. */
  async finish(inlineBytes = 0): Promise<Uint8Array> {
    if (this.#used > inlineBytes || inlineBytes === 0) await this.#flush();
    await Promise.all(this.#sending.splice(0));
    const { bytes, cuts } = this.#take();
    return this.#pack(bytes, cuts, () => true);
  }

  #take(): { bytes: Buffer; cuts: Cut[] } {
    const batch = { bytes: this.#buffer.subarray(0, this.#used), cuts: this.#cuts };
    [this.#buffer, this.#used, this.#cuts] = [Buffer.alloc(0), 0, []];
    return batch;
  }

  async #flush(): Promise<void> {
    if (this.#cuts.length === 0) return;
    if (this.#sending.length > threadCounts.reading + 1) await this.#sending.shift();
    const sending = this.#send(this.#take());
    // Its failure is thrown when its turn comes to be waited for.
    sending.catch(() => {});
    this.#sending.push(sending);
  }

  async #send({ bytes, cuts }: { bytes: Buffer; cuts: Cut[] }): Promise<void> {
    try {
      const missing = new Set(await this.#store.missing(cuts.map(({ hash }) => hash)));
      const pack = missing.size > 0 ? await this.#pack(bytes, cuts, (hash) => missing.has(hash)) : undefined;
      release(bytes);
      if (pack) await this.#store.putPack(pack);
      release(pack);
      for (const { hash } of cuts) this.#unsent.delete(hash);
    } catch (error) {
      if (error instanceof BatonError) throw error;
      throw new BatonError("unavailable", `Can't upload the workspace's files: ${messageOf(error)}`, { cause: error });
    }
  }

  async #pack(bytes: Buffer, cuts: Cut[], isWanted: (hash: string) => boolean): Promise<Uint8Array> {
    const wanted = cuts.map(({ hash }) => isWanted(hash));
    const size = cuts.reduce((sum, cut, at) => sum + (wanted[at] ? cut.size : 0), 0);
    for (const [at, cut] of cuts.entries()) if (wanted[at] && !this.#pages.has(cut.hash)) this.sentBytes += cut.size;
    return (await runJob("pack", { bytes, cuts, wanted }, size)).bytes;
  }
}
