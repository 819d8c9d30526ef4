import { randomUUID } from "node:crypto";
import type { Msg, NatsConnection } from "@nats-io/transport-node";

const noResponders = 503;

/** Requests over NATS. The client's own `request` builds an error, with its stack, after every good reply. */
export class Requests {
  readonly #nats: NatsConnection;
  readonly #inbox: string;
  readonly #waiting = new Map<string, (reply?: Msg) => void>();
  #sent = 0;

  constructor(nats: NatsConnection, inboxPrefix: string) {
    this.#nats = nats;
    // A late reply to an earlier start of the node must answer nothing.
    this.#inbox = `${inboxPrefix}.${randomUUID()}`;
    nats.subscribe(`${this.#inbox}.*`, {
      callback: (error, reply) => void (error || this.#waiting.get(reply.subject)?.(reply)),
    });
    void nats.closed().then(() => {
      for (const settle of this.#waiting.values()) settle();
    });
  }

  /** The first reply, or undefined if nobody listens or answers in time. */
  send(subject: string, body: Uint8Array, timeoutMs: number): Promise<Uint8Array | undefined> {
    if (this.#nats.isClosed()) return Promise.resolve(undefined);
    return new Promise((resolve) => {
      const replyTo = `${this.#inbox}.${++this.#sent}`;
      this.#nats.publish(subject, body, { reply: replyTo });
      const settle = (reply?: Msg): void => {
        clearTimeout(timer);
        this.#waiting.delete(replyTo);
        resolve(reply?.headers?.code === noResponders ? undefined : reply?.data);
      };
      const timer = setTimeout(settle, timeoutMs);
      this.#waiting.set(replyTo, settle);
    });
  }
}
