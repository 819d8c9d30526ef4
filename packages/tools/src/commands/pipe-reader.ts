import { readSync } from "node:fs";
import { Socket } from "node:net";

const readBuffer = Buffer.allocUnsafe(64 * 1024);
/** The most that Linux lets a pipe hold. The bound is for a process that goes on writing. */
const maxDrainBytes = 1024 * 1024;

/** Reads a pipe with no buffer of its own, so that `drain` keeps the order. It owns the descriptor. */
export class PipeReader {
  readonly #fd: number;
  readonly #onChunk: (chunk: Buffer) => boolean;
  readonly #socket: Socket;

  /** `onChunk` must not keep its argument. It returns false to pause until `resume`. */
  constructor(fd: number, onChunk: (chunk: Buffer) => boolean) {
    this.#fd = fd;
    this.#onChunk = onChunk;
    const callback = (length: number): boolean => onChunk(readBuffer.subarray(0, length));
    const options = { fd, readable: true, writable: false, onread: { buffer: readBuffer, callback } };
    this.#socket = new Socket(options).on("error", () => {});
  }

  resume(): void {
    this.#socket.resume();
  }

  /** Reads what the pipe holds now, paused or not. It can't wait for the pipe to close, since `sleep 60 &` keeps it open. */
  drain(): void {
    try {
      for (let total = 0; total < maxDrainBytes && !this.#socket.destroyed; ) {
        const length = readSync(this.#fd, readBuffer);
        if (length === 0) return;
        this.#onChunk(readBuffer.subarray(0, length));
        total += length;
      }
    } catch {
      // EAGAIN: it is empty.
    }
  }

  close(): void {
    this.#socket.destroy();
  }
}
