import type { MessageSocket } from "@baton/link/streams";
import type { Endpoint } from "@baton/protocol";

export interface CallOptions {
  signal?: AbortSignal;
  /** Extra request headers, such as `traceparent`. */
  headers?: Record<string, string>;
}

/** How calls reach a coordinator. Every failure is a `BatonError`, or the reason of an aborted signal. */
export interface Transport {
  readonly url: string;
  /** Until a coordinator has been reached once, a failure more likely means "not running" than "restarting". */
  readonly hasConnected: boolean;
  unary(endpoint: Endpoint, request: unknown, options: CallOptions): Promise<unknown>;
  stream(endpoint: Endpoint, request: unknown, options: CallOptions): AsyncIterable<unknown>;
  post(path: string, body: Uint8Array): Promise<Uint8Array>;
  /** Opens a WebSocket. */
  connect(path: string): Promise<MessageSocket>;
  close(): void;
}
