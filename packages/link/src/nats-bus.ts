import type { NatsConnection } from "@nats-io/transport-node";
import type { Logger } from "pino";
import type { Bus, Message } from "./bus.ts";

const noRespondersStatus = 503;

export class NatsBus implements Bus {
  connected = true;
  readonly #nats: NatsConnection;
  readonly #log: Logger;
  readonly #listeners: ((connected: boolean) => void)[] = [];

  constructor(nats: NatsConnection, log: Logger) {
    this.#nats = nats;
    this.#log = log;
    void this.#followStatus();
  }

  publish(subject: string, data?: Uint8Array, reply?: string): void {
    if (this.connected) this.#nats.publish(subject, data, reply ? { reply } : undefined);
  }

  subscribe(subject: string, handle: (message: Message) => unknown): () => void {
    const warn = (err: unknown): void => this.#log.warn({ err, subject }, "A NATS message was dropped");
    const subscription = this.#nats.subscribe(subject, {
      callback(error, message): void {
        try {
          if (error) throw error;
          const noResponders = message.headers?.code === noRespondersStatus;
          const result = handle({ subject: message.subject, data: message.data, reply: message.reply, noResponders });
          if (result instanceof Promise) result.catch(warn);
        } catch (failure) {
          warn(failure);
        }
      },
    });
    return (): void => subscription.unsubscribe();
  }

  onConnection(listener: (connected: boolean) => void): void {
    this.#listeners.push(listener);
  }

  roundTrip(): Promise<void> {
    return this.#nats.flush();
  }

  reconnect(): void {
    this.#nats.reconnect().catch(() => {});
  }

  close(): Promise<void> {
    this.connected = false;
    return this.#nats.close();
  }

  async #followStatus(): Promise<void> {
    for await (const status of this.#nats.status()) {
      const { type } = status;
      if (type === "error") this.#log.debug({ err: status.error }, "NATS reported an error");
      if ((type !== "disconnect" && type !== "reconnect") || this.#nats.isClosed()) continue;
      this.connected = type === "reconnect";
      for (const listener of this.#listeners) listener(this.connected);
    }
    this.connected = false;
  }
}
