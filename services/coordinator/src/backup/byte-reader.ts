import { asBuffer, collectAfter } from "@baton/packs";

/** Reads a stream as lines and as runs of a given length. */
export class ByteReader {
  readonly #chunks: AsyncIterator<Uint8Array>;
  #buffered: Buffer = Buffer.alloc(0);

  constructor(input: AsyncIterable<Uint8Array>) {
    this.#chunks = input[Symbol.asyncIterator]();
  }

  /** Fewer bytes only at the end of the stream. */
  async bytes(count: number): Promise<Buffer> {
    const parts: Buffer[] = [];
    for (let left = count; left > 0 && (await this.#fill()); left -= parts.at(-1)?.length ?? 0) {
      parts.push(this.#take(left));
    }
    return parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
  }

  /** Undefined at the end of the stream. */
  async line(maxBytes: number): Promise<string | undefined> {
    const parts: Buffer[] = [];
    for (let [end, left] = [-1, maxBytes]; end < 0 && (await this.#fill()); ) {
      end = this.#buffered.indexOf("\n");
      const part = this.#take(end < 0 ? this.#buffered.length : end + 1);
      left -= part.length;
      if (left < 0) throw new RangeError("a line is too long");
      parts.push(part);
    }
    return parts.length > 0 ? Buffer.concat(parts).toString() : undefined;
  }

  async *rest(): AsyncGenerator<Buffer> {
    while (await this.#fill()) yield this.#take(this.#buffered.length);
  }

  #take(most: number): Buffer {
    const taken = this.#buffered.subarray(0, most);
    this.#buffered = this.#buffered.subarray(taken.length);
    return taken;
  }

  async #fill(): Promise<boolean> {
    while (this.#buffered.length === 0) {
      const { done, value } = await this.#chunks.next();
      if (done) return false;
      this.#buffered = asBuffer(value);
      collectAfter(value);
    }
    return true;
  }
}
