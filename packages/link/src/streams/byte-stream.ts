import { BatonError, encode, errorFromWire, limits, StreamFrame, type TerminalSize } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import type { MessageSocket } from "./message-socket.ts";
import { type SilenceWatch, watchSilence } from "./silence.ts";

export type Frame = NonNullable<StreamFrame["kind"]>;

export const encodeFrame = (kind: Frame): Uint8Array => encode(StreamFrame, { kind });

export function errorFrame({ code, message }: BatonError): Frame {
  return { $case: "error", value: { code, message } };
}

/**
 * One end of a two-way stream, between a client and a node. A side sends only as many bytes as the other has granted,
 * so a slow reader stops the writer while nothing between them has to buffer, pause or understand the frames.
 */
export class ByteStream {
  /** A resize is not queued, since the input before it may never be read. */
  onResize: (size: TerminalSize) => void = () => {};
  /** The other side's `end` has arrived, though it may not have been read yet. */
  hasReceivedEnd = false;
  readonly whenClosed: Promise<void>;
  readonly #socket: MessageSocket;
  readonly #silence: SilenceWatch;
  readonly #closed = new AbortController();
  readonly #received: Frame[] = [];
  /** What this side may still send, and what the other may. */
  readonly #credit = { mine: 0, theirs: 0 };
  #windowBytes = 0;
  /** Read, and not yet granted again. */
  #readBytes = 0;
  #writing: Promise<void> = Promise.resolve();
  #wakeReader = (): void => {};
  #wakeWriter = (): void => {};

  /** The node's end `pings`. A client's only answers, because a browser slows the timers of a hidden tab. */
  constructor(socket: MessageSocket, clock: Clock, { pings = false } = {}) {
    this.#socket = socket;
    this.whenClosed = new Promise((resolve) => this.closed.addEventListener("abort", () => resolve()));
    const lose = (): void => this.close(new BatonError("unavailable", "The connection to the session's node is lost."));
    this.#silence = watchSilence(clock, lose, () => pings && this.send({ $case: "ping", value: {} }));
    socket.onClose = lose;
    socket.onMessage = (message): void => {
      try {
        this.#receive(StreamFrame.decode(message).kind);
      } catch (cause) {
        this.fail(new BatonError("invalid", "A frame is not a `StreamFrame`.", { cause }));
      }
    };
  }

  /** Aborted, with the cause, when nothing more can be sent. Frames that came before can still be read. */
  get closed(): AbortSignal {
    return this.#closed.signal;
  }

  /** Lets the other side begin to send, and stay this many bytes ahead of `read`. */
  openWindow(bytes: number): void {
    this.#windowBytes = bytes;
    this.#grant(bytes);
  }

  /** The next frame. Rejects once the stream has closed and every frame was read. One caller at a time. */
  async read(): Promise<Frame> {
    while (this.#received.length === 0) {
      this.closed.throwIfAborted();
      await new Promise<void>((resolve) => {
        this.#wakeReader = resolve;
      });
    }
    const frame = this.#received.shift() as Frame;
    if (frame.$case === "data" || frame.$case === "stderr") this.#readBytes += frame.value.length;
    if (this.#readBytes > this.#windowBytes / 4) this.#grantRead();
    return frame;
  }

  /** Resolves when the bytes are sent, after those of earlier calls, or when the stream closes. Never rejects. */
  write(bytes: Uint8Array, $case: "data" | "stderr" = "data"): Promise<void> {
    this.#writing = this.#writing.then(async () => {
      for (let sent = 0; sent < bytes.length && !this.closed.aborted; ) {
        const value = bytes.subarray(sent, sent + Math.min(this.#credit.mine, limits.streams.frameBytes));
        if (value.length > 0) this.send({ $case, value });
        else
          await new Promise<void>((resolve) => {
            this.#wakeWriter = resolve;
          });
        this.#credit.mine -= value.length;
        sent += value.length;
      }
    });
    return this.#writing;
  }

  /** Sends a frame after all that was written. */
  async sendLast(frame: Frame): Promise<void> {
    await this.#writing;
    this.send(frame);
  }

  /** Sends a frame at once. */
  send(frame: Frame): void {
    if (!this.closed.aborted) this.#socket.send(encodeFrame(frame));
  }

  /** Tells the other side why, and closes. */
  fail(error: BatonError): void {
    this.send(errorFrame(error));
    this.close(error);
  }

  close(reason: unknown = new BatonError("conflict", "The stream is closed.")): void {
    if (this.closed.aborted) return;
    this.#silence.cancel();
    this.#socket.close();
    this.#closed.abort(reason);
    this.#wakeReader();
    this.#wakeWriter();
  }

  #receive(frame: Frame | undefined): void {
    if (this.closed.aborted) return;
    this.#silence.heard();
    // A later release may add kinds of frames.
    if (!frame) return;
    switch (frame.$case) {
      case "ping":
        this.#grantRead();
        break;
      case "credit":
        this.#credit.mine = Math.min(this.#credit.mine + frame.value, limits.streams.maxCreditBytes);
        this.#wakeWriter();
        break;
      case "resize":
        this.onResize(frame.value);
        break;
      case "error":
        this.close(errorFromWire(frame.value.code, frame.value.message));
        break;
      default:
        this.#queue(frame);
    }
  }

  #queue(frame: Frame): void {
    const bytes = frame.$case === "data" || frame.$case === "stderr" ? frame.value.length : 0;
    this.#credit.theirs -= bytes;
    // Empty frames use no credit, so the queue has a bound of its own.
    if (this.#credit.theirs < 0 || this.#received.length > limits.streams.windowBytes) {
      this.fail(new BatonError("invalid", "More was sent than the stream's credit allows."));
      return;
    }
    this.hasReceivedEnd ||= frame.$case === "end";
    this.#received.push(frame);
    this.#wakeReader();
  }

  #grantRead(): void {
    this.#grant(this.#readBytes);
    this.#readBytes = 0;
  }

  #grant(bytes: number): void {
    this.#credit.theirs += bytes;
    this.send({ $case: "credit", value: bytes });
  }
}
