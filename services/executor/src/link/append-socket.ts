import { encode, Numbered, routes } from "@baton/protocol";
import type WebSocket from "ws";
import type { CoordinatorHttp } from "./http.ts";

/** Appends straight to a coordinator, which saves each round two hops. It is only a shortcut: NATS does without it. */
export class AppendSocket {
  readonly #http: CoordinatorHttp;
  readonly #waiting = new Map<number, (reply?: Uint8Array) => void>();
  #socket?: WebSocket;
  #sent = 0;

  constructor(http: CoordinatorHttp) {
    this.#http = http;
  }

  get isOpen(): boolean {
    return this.#socket !== undefined && this.#socket.readyState === this.#socket.OPEN;
  }

  /** Dials if there is no socket. An open one is kept from looking idle to a proxy or a NAT. */
  tend(): void {
    if (this.isOpen) this.#socket?.ping();
    if (this.#socket) return;
    const socket = this.#http.dial(routes.appends);
    this.#socket = socket;
    const lose = (): void => void (this.#socket === socket && this.drop());
    socket.on("error", lose).on("close", lose);
    socket.on("message", (data: Buffer) => {
      const { id, body } = Numbered.decode(data);
      this.#waiting.get(id)?.(body);
    });
  }

  /** The reply, or undefined if there will be none. Only for an open socket. */
  send(body: Uint8Array, timeoutMs: number): Promise<Uint8Array | undefined> {
    return new Promise((resolve) => {
      const id = ++this.#sent;
      this.#socket?.send(encode(Numbered, { id, body }));
      const timer = setTimeout(() => this.drop(), timeoutMs);
      this.#waiting.set(id, (reply) => {
        clearTimeout(timer);
        this.#waiting.delete(id);
        resolve(reply);
      });
    });
  }

  drop(): void {
    this.#socket?.terminate();
    this.#socket = undefined;
    for (const settle of this.#waiting.values()) settle();
  }
}
