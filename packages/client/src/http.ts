import { type MessageSocket, overWebSocket } from "@baton/link/streams";
import {
  type Endpoint,
  errorFromResponse,
  errorFromWire,
  limits,
  messageFromJson,
  routes,
  unreachable,
} from "@baton/protocol";
import type { CallOptions, Transport } from "./transport.ts";

const normalClosure = 1000;
const abnormalClosure = 1006;

/** For a page that the coordinator serves: its cookie is the credential. */
export class BrowserTransport implements Transport {
  readonly url: string;
  readonly hasConnected = true;
  /** Aborted when a stream finds the connection silent, since the calls under way would then never end. */
  #connection = new AbortController();

  constructor(url: string) {
    this.url = url;
  }

  async unary(
    { service, key, requestType, responseType }: Endpoint,
    request: unknown,
    options: CallOptions,
  ): Promise<unknown> {
    const body = JSON.stringify(requestType.toJSON(request));
    const reply = await this.#fetch(routes.api(service, key), body, "application/json", options.signal);
    return messageFromJson(responseType, JSON.parse(new TextDecoder().decode(reply)));
  }

  /** A browser allows six HTTP/1.1 connections to a host across all its tabs, but hundreds of WebSockets. */
  async *stream(
    { service, key, requestType, responseType }: Endpoint,
    request: unknown,
    { signal }: CallOptions,
  ): AsyncIterable<unknown> {
    signal?.throwIfAborted();
    const socket = new WebSocket(this.url.replace(/^http/, "ws") + routes.api(service, key));
    const close = (): void => socket.close();
    signal?.addEventListener("abort", close);
    socket.onopen = (): void => socket.send(JSON.stringify(requestType.toJSON(request)));
    let isSilent = false;
    let pings: ReturnType<typeof setInterval> | undefined;
    const frames = new ReadableStream<string | number>({
      start: (queue): void => {
        socket.onmessage = ({ data }): void => {
          isSilent = false;
          queue.enqueue(data);
        };
        socket.onclose = ({ code }): void => queue.enqueue(code);
        pings = setInterval(() => {
          if (isSilent) {
            this.#connection.abort();
            this.#connection = new AbortController();
            queue.enqueue(abnormalClosure);
          } else if (socket.readyState === WebSocket.OPEN) socket.send("{}");
          isSilent = true;
        }, limits.webPingMs);
      },
    }).getReader();
    try {
      for (;;) {
        const { value } = await frames.read();
        signal?.throwIfAborted();
        if (value === normalClosure) return;
        if (typeof value !== "string") throw unreachable(this.url, `closed with ${value}`);
        const { result, error } = JSON.parse(value);
        if (error) throw errorFromWire(error.code, error.message);
        if (result) yield messageFromJson(responseType, result);
      }
    } finally {
      clearInterval(pings);
      signal?.removeEventListener("abort", close);
      close();
    }
  }

  post(path: string, body: Uint8Array): Promise<Uint8Array> {
    return this.#fetch(path, body as Uint8Array<ArrayBuffer>, "application/x-protobuf");
  }

  connect(path: string): Promise<MessageSocket> {
    const socket = new WebSocket(this.url.replace(/^http/, "ws") + path);
    socket.binaryType = "arraybuffer";
    return new Promise((resolve, reject) => {
      socket.onopen = (): void => resolve(overWebSocket(socket));
      socket.onclose = ({ code }): void => reject(unreachable(this.url, `closed with ${code}`));
    });
  }

  close(): void {}

  async #fetch(
    path: string,
    body: string | Uint8Array<ArrayBuffer>,
    type: string,
    signal?: AbortSignal,
  ): Promise<Uint8Array> {
    try {
      const response = await fetch(this.url + path, {
        method: "POST",
        headers: { "content-type": type },
        body,
        signal: AbortSignal.any([this.#connection.signal, ...(signal ? [signal] : [])]),
      });
      if (!response.ok) throw errorFromResponse(response.status, await response.text());
      return new Uint8Array(await response.arrayBuffer());
    } catch (error) {
      throw signal?.aborted ? signal.reason : unreachable(this.url, error);
    }
  }
}
