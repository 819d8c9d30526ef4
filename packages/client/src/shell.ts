import type { ByteStream } from "@baton/link/streams";
import { limits, type ShellRequest, type TerminalSize } from "@baton/protocol";
import type { OpenedStream } from "./stream.ts";
import type { CallOptions } from "./transport.ts";

export interface ShellOptions extends Partial<ShellRequest>, CallOptions {}

export interface ShellOutput {
  /** A terminal has only `stdout`. */
  from: "stdout" | "stderr";
  bytes: Uint8Array;
}

/** A shell on a session's node. Iterate over it for its output: it runs no further ahead than that is read. */
export class Shell implements AsyncIterable<ShellOutput> {
  readonly node: string;
  /** Set when the iteration has ended: the exit code, or 128 plus the number of the signal that ended the shell. */
  status?: number;
  readonly #stream: ByteStream;

  constructor({ stream, node }: OpenedStream, hasTerminal: boolean) {
    this.#stream = stream;
    this.node = node;
    stream.openWindow(hasTerminal ? limits.streams.terminalWindowBytes : limits.streams.windowBytes);
  }

  /** Resolves when the shell can take more. Never rejects. */
  write(input: Uint8Array | string): Promise<void> {
    return this.#stream.write(typeof input === "string" ? new TextEncoder().encode(input) : input);
  }

  /** Closes its input, after all that was written. In a terminal, write Ctrl-D instead. */
  endInput(): void {
    void this.#stream.sendLast({ $case: "end", value: {} });
  }

  resize(size: TerminalSize): void {
    this.#stream.send({ $case: "resize", value: size });
  }

  /** Throws if the shell is lost before it exits. Leaving the loop early ends the shell. */
  async *[Symbol.asyncIterator](): AsyncGenerator<ShellOutput> {
    try {
      while (this.status === undefined) {
        const frame = await this.#stream.read();
        if (frame.$case === "data") yield { from: "stdout", bytes: frame.value };
        if (frame.$case === "stderr") yield { from: "stderr", bytes: frame.value };
        if (frame.$case === "exit") this.status = frame.value;
      }
    } finally {
      this.#stream.close();
    }
  }
}
