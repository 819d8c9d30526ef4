import type { Bus, Message } from "@baton/link";
import { BatonError } from "@baton/protocol";
import { type Clock, type Random, sleep } from "@baton/runtime";
import type { Logger } from "pino";

interface Subscription {
  host: string;
  pattern: RegExp;
  handle(message: Message): void;
}

const latencyMs = { least: 1, most: 5 };

/** What lies between the hosts: a bus that routes as NATS does, and requests from one host to another. */
export class Network {
  /** Every subject that was published, with its sender. */
  readonly published: { host: string; subject: string }[] = [];
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #subscriptions = new Set<Subscription>();
  readonly #cutOff = new Set<string>();
  /** When the last message to each host arrives. A connection keeps its order. */
  readonly #lastArrivalMs = new Map<string, number>();

  constructor(clock: Clock, random: Random) {
    this.#clock = clock;
    this.#random = random;
  }

  /** Loses all that the host sends or is sent, without closing its connections. */
  cutOff(host: string) {
    this.#cutOff.add(host);
  }

  heal(host: string) {
    this.#cutOff.delete(host);
  }

  /** A host's connection to the bus. It never hears its own messages. */
  connect(host: string, log: Logger): Bus {
    const warn = (err: unknown) => log.warn({ err }, "A message was dropped");
    const bus = {
      connected: true,
      publish: (subject: string, data: Uint8Array = new Uint8Array(), reply?: string) => {
        if (bus.connected) this.#publish(host, { subject, data, reply });
      },
      subscribe: (subject: string, handle: (message: Message) => unknown) => {
        const pattern = new RegExp(`^${subject.replaceAll(".", "\\.").replaceAll("*", "[^.]+")}$`);
        const subscription = {
          host,
          pattern,
          handle: (message: Message) => void (async () => handle(message))().catch(warn),
        };
        this.#subscriptions.add(subscription);
        return () => void this.#subscriptions.delete(subscription);
      },
      // The connection is never closed from outside, so there is no change to report and nothing to dial.
      onConnection() {},
      reconnect() {},
      roundTrip: () => new Promise<void>((resolve) => this.#send(host, host, resolve)),
      close: async () => {
        bus.connected = false;
        for (const each of this.#subscriptions) if (each.host === host) this.#subscriptions.delete(each);
      },
    };
    return bus;
  }

  /** Has `to` run `serve`, and brings the outcome back. If either way is cut, it fails after `timeoutMs`. */
  request<Result>(from: string, to: string, timeoutMs: number, serve: () => Promise<Result>) {
    const answered = new AbortController();
    return new Promise<Result>((resolve, reject) => {
      sleep(this.#clock, timeoutMs, answered.signal).then(
        () => reject(new BatonError("unavailable", `${to} did not answer.`)),
        () => {},
      );
      this.#send(from, to, () => {
        const outcome = serve();
        const reply = () => this.#send(to, from, () => resolve(outcome));
        outcome.then(reply, reply);
      });
    }).finally(() => answered.abort());
  }

  #publish(from: string, message: Message) {
    this.published.push({ host: from, subject: message.subject });
    const matching = (subject: string) => [...this.#subscriptions].filter(({ pattern }) => pattern.test(subject));
    const listeners = matching(message.subject).filter(({ host }) => host !== from);
    for (const { host, handle } of listeners) this.#send(from, host, () => handle(message));
    if (listeners.length > 0 || !message.reply) return;
    const notice = { subject: message.reply, data: new Uint8Array(), noResponders: true };
    for (const { host, handle } of matching(message.reply))
      if (host === from) this.#send(from, from, () => handle(notice));
  }

  #send(from: string, to: string, arrive: () => void) {
    if (this.#cutOff.has(from)) return;
    const nowMs = this.#clock.monotonic();
    const delayMs = latencyMs.least + Math.floor(this.#random.fraction() * (latencyMs.most - latencyMs.least + 1));
    const arrivalMs = Math.max(nowMs + delayMs, this.#lastArrivalMs.get(to) ?? 0);
    this.#lastArrivalMs.set(to, arrivalMs);
    this.#clock.after(arrivalMs - nowMs, () => this.#cutOff.has(to) || arrive());
  }
}
