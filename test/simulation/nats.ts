import type { Bus, Message } from "@baton/link";
import type { Logger } from "pino";
import type { Connection, Network } from "./network.ts";
import { Process } from "./process.ts";

const redialMs = 200;
const longestDetourMs = 2000;

/** A server that routes as NATS does, and that also drops, doubles and reorders what it routes. */
export class Nats {
  process = new Process("nats");
  /** Hears of each message that is published. */
  onPublish: (subject: string) => void = () => {};
  readonly clients = new Set<SimulatedBus>();

  constructor(readonly network: Network) {}

  restart() {
    this.process = new Process("nats");
  }

  /** A client never hears its own messages. */
  route(sender: SimulatedBus, message: Message) {
    const { network } = this;
    this.onPublish(message.subject);
    network.history.update(message.subject).update(message.data);
    const listeners = [...this.clients].filter((client) => client !== sender && client.listensTo(message.subject));
    for (const client of listeners) {
      const detour = () => this.process.after(Math.random() ** 4 * longestDetourMs, () => client.deliver(message));
      if (network.befalls("drop")) continue;
      if (network.befalls("reorder")) detour();
      else client.deliver(message);
      if (network.befalls("double")) detour();
    }
    if (listeners.length === 0 && message.reply)
      sender.deliver({ subject: message.reply, data: new Uint8Array(), noResponders: true });
  }
}

export class SimulatedBus implements Bus {
  connected = false;
  readonly #subscriptions = new Set<{ pattern: RegExp; handle(message: Message): unknown }>();
  readonly #listeners: ((connected: boolean) => void)[] = [];
  readonly #pings = new Set<(error: Error) => void>();
  #connection?: Connection;
  #isClosed = false;

  static async dial(nats: Nats, process: Process, log: Logger) {
    const bus = new SimulatedBus(nats, process, log);
    await new Promise((resolve) => bus.onConnection(resolve));
    return bus;
  }

  private constructor(
    readonly nats: Nats,
    readonly process: Process,
    readonly log: Logger,
  ) {
    this.#dial();
  }

  publish(subject: string, data: Uint8Array = new Uint8Array(), reply?: string) {
    if (this.connected) this.#connection?.toServer(() => this.nats.route(this, { subject, data, reply }));
  }

  subscribe(subject: string, handle: (message: Message) => unknown) {
    const pattern = new RegExp(`^${subject.replaceAll(".", "\\.").replaceAll("*", "[^.]+")}$`);
    const subscription = { pattern, handle };
    this.#subscriptions.add(subscription);
    return () => void this.#subscriptions.delete(subscription);
  }

  listensTo(subject: string) {
    return [...this.#subscriptions].some(({ pattern }) => pattern.test(subject));
  }

  deliver(message: Message) {
    const connection = this.#connection;
    connection?.toClient(() => {
      if (connection !== this.#connection) return;
      for (const { pattern, handle } of [...this.#subscriptions]) {
        if (!pattern.test(message.subject)) continue;
        (async () => handle(message))().catch((err) => this.log.warn({ err }, "A message was dropped"));
      }
    });
  }

  onConnection(listener: (connected: boolean) => void) {
    this.#listeners.push(listener);
  }

  roundTrip() {
    return new Promise<void>((resolve, reject) => {
      const connection = this.#connection;
      if (!this.connected || !connection) return reject(new Error("disconnected"));
      this.#pings.add(reject);
      connection.toServer(() => connection.toClient(() => resolve(void this.#pings.delete(reject))));
    });
  }

  reconnect() {
    if (this.connected) this.#lost(this.#connection);
  }

  async close() {
    this.#isClosed = true;
    this.connected = false;
    this.#connection?.close();
  }

  #dial() {
    const { network, process: server, clients } = this.nats;
    const connection: Connection = network.connect(this.process, server, { client: () => this.#lost(connection) });
    const forget = () => connection === this.#connection && clients.delete(this);
    this.process.once("exit", forget);
    this.#connection = connection;
    connection.toServer(() => {
      clients.add(this);
      connection.toClient(() => this.#setConnected(true));
    });
  }

  #lost(connection: Connection | undefined) {
    if (connection !== this.#connection || this.#isClosed) return;
    this.#connection = undefined;
    this.nats.clients.delete(this);
    connection?.close();
    for (const reject of this.#pings) reject(new Error("disconnected"));
    this.#pings.clear();
    this.#setConnected(false);
    this.process.after(redialMs, () => this.#dial());
  }

  #setConnected(connected: boolean) {
    if (connected === this.connected) return;
    this.connected = connected;
    for (const listener of this.#listeners) listener(connected);
  }
}
