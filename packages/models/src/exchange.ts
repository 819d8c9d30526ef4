import { StringDecoder } from "node:string_decoder";
import { limits, messageOf } from "@baton/protocol";
import { createParser } from "eventsource-parser";
import type { Dispatcher } from "undici";
import { connectionFailure, Failure, type Headers, httpFailure, transient } from "./failure.ts";
import type { ReplyBuilder } from "./reply-builder.ts";
import type { StreamReader } from "./wire.ts";

export interface Endpoint {
  dispatcher: Pick<Dispatcher, "dispatch">;
  origin: string;
  path: string;
  headers: Record<string, string>;
  stallMs: number;
}

/** One HTTP request, streamed into a builder. Rejects with a `Failure`, or with the signal's reason. */
export function exchange(
  endpoint: Endpoint,
  body: Buffer,
  builder: ReplyBuilder,
  reader: StreamReader,
  signal: AbortSignal,
): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const { dispatcher, origin, path, headers } = endpoint;
    // Undici's timeouts count bytes, and so take pings for progress.
    const options = { origin, path, method: "POST", headers, body, headersTimeout: 0, bodyTimeout: 0 };
    dispatcher.dispatch(options, new Exchange(endpoint, builder, reader, signal, resolve, reject));
  });
}

class Exchange implements Dispatcher.DispatchHandler {
  readonly #endpoint: Endpoint;
  readonly #builder: ReplyBuilder;
  readonly #reader: StreamReader;
  readonly #signal: AbortSignal;
  readonly #resolve: () => void;
  readonly #reject: (reason: unknown) => void;
  readonly #decoder = new StringDecoder();
  readonly #parser = createParser({ onEvent: ({ data }) => this.#onEvent(data) });
  #controller?: Dispatcher.DispatchController;
  #timer: NodeJS.Timeout;
  #progressAt = performance.now();
  #bytesSinceProgress = 0;
  #status = 0;
  #headers: Headers = {};
  /** The body, until an event shows it to be a stream. Servers label theirs too loosely to go by the content type. */
  #plainBody: string | undefined = "";
  #sawLastEvent = false;
  #closed = false;

  constructor(
    endpoint: Endpoint,
    builder: ReplyBuilder,
    reader: StreamReader,
    signal: AbortSignal,
    resolve: () => void,
    reject: (reason: unknown) => void,
  ) {
    this.#endpoint = endpoint;
    this.#builder = builder;
    this.#reader = reader;
    this.#signal = signal;
    this.#resolve = resolve;
    this.#reject = reject;
    this.#timer = setTimeout(this.#checkProgress, endpoint.stallMs);
    signal.addEventListener("abort", this.#onAbort);
  }

  onRequestStart(controller: Dispatcher.DispatchController): void {
    this.#controller = controller;
    if (this.#closed) this.#hangUp();
  }

  onResponseStart(_: unknown, status: number, headers: Headers): void {
    this.#status = status;
    this.#headers = headers;
  }

  onResponseData(_: unknown, chunk: Buffer): void {
    const sizeBefore = this.#builder.size;
    const text = this.#decoder.write(chunk);
    if (this.#plainBody !== undefined && this.#plainBody.length < limits.modelErrorChars.read) this.#plainBody += text;
    if (this.#status === 200) this.#parser.feed(text);

    this.#bytesSinceProgress += chunk.length;
    if (this.#builder.size > sizeBefore) {
      this.#progressAt = performance.now();
      this.#bytesSinceProgress = 0;
    }
    if (this.#builder.size > limits.maxReplyChars || this.#bytesSinceProgress > limits.maxMessageBytes) {
      this.#fail(new Failure("model_refused", "sent a reply without end"));
    }
  }

  onResponseEnd(): void {
    this.#controller = undefined;
    // The last event may lack its blank line.
    if (this.#status === 200 && !this.#sawLastEvent) this.#parser.feed("\n\n");
    if (this.#sawLastEvent) this.#close();
    else if (this.#plainBody !== undefined) this.#fail(httpFailure(this.#status, this.#headers, this.#plainBody));
    else this.#end(transient("closed the stream before the reply was finished"));
  }

  onResponseError(_: unknown, error: Error): void {
    this.#controller = undefined;
    this.#end(connectionFailure(error, this.#endpoint.origin));
  }

  #onEvent(data: string): void {
    if (this.#closed || this.#sawLastEvent || !data) return;
    this.#plainBody = undefined;
    try {
      this.#sawLastEvent = this.#reader.read(data);
    } catch (error) {
      this.#fail(error instanceof Failure ? error : transient(`sent an unreadable event: ${messageOf(error)}`));
    }
    if (!this.#sawLastEvent) return;
    // The body is left to end by itself, which keeps the connection for the next request.
    this.#timer.unref();
    this.#resolve();
  }

  readonly #onAbort = (): void => this.#fail(this.#signal.reason);

  /** One timer serves the whole reply: chunks only note the time. */
  readonly #checkProgress = (): void => {
    const { stallMs } = this.#endpoint;
    const { firstTokenFactor, retries } = limits.modelStall;
    const allowedMs = this.#builder.size > 0 ? stallMs : stallMs * firstTokenFactor;
    const leftMs = this.#progressAt + allowedMs - performance.now();
    if (leftMs > 0 && !this.#sawLastEvent) {
      this.#timer = setTimeout(this.#checkProgress, Math.min(leftMs, stallMs));
      return;
    }
    const message = `sent nothing for ${allowedMs / 1000} s. If it is only slow, raise its provider's stall_seconds`;
    this.#end(new Failure("model_unavailable", message, retries));
  };

  /** A stream that breaks after the finish reason has lost only the usage, so the reply is kept. */
  #end(failure: Failure): void {
    if (this.#builder.finishReason) this.#resolve();
    this.#fail(failure);
  }

  #fail(reason: unknown): void {
    if (this.#closed) return;
    this.#close();
    this.#reject(reason);
    this.#hangUp();
  }

  #close(): void {
    this.#closed = true;
    clearTimeout(this.#timer);
    this.#signal.removeEventListener("abort", this.#onAbort);
  }

  #hangUp(): void {
    this.#controller?.abort(new Error("The reply is no longer wanted"));
  }
}
