import { EventEmitter, once } from "node:events";
import type { Client } from "@baton/client";
import { type ChannelCommit, type ChannelLease, hasCode, type Loose } from "@baton/protocol";
import { isWithinLease, type Moment, momentOn, systemClock } from "@baton/runtime";
import delay from "delay";

export type Change = Omit<Loose<typeof ChannelCommit>, "lease">;

/** The right to run one channel, and the only way to write its state. */
export class Lease {
  readonly id: ChannelLease;
  readonly #client: Client;
  readonly #ended = new AbortController();
  readonly #renewals = new EventEmitter().setMaxListeners(0);
  #renewedAt: Moment | undefined;
  #leaseMs = 0;
  #lastCommit: Promise<unknown> = Promise.resolve();

  constructor(client: Client, id: ChannelLease) {
    this.#client = client;
    this.id = id;
    EventEmitter.setMaxListeners(0, this.signal);
  }

  /** Aborted when this runner must stop running the channel. */
  get signal(): AbortSignal {
    return this.#ended.signal;
  }

  end(reason?: unknown): void {
    this.#ended.abort(reason);
  }

  /** Counts from when the claim was sent, which is before the database began to count. */
  renew(sentAt: Moment, leaseMs: number): void {
    this.#renewedAt = sentAt;
    this.#leaseMs = leaseMs;
    this.#renewals.emit("renewed");
  }

  /** No other runner can have taken the channel yet. */
  get isCurrent(): boolean {
    return isWithinLease(this.#renewedAt, this.#leaseMs, momentOn(systemClock));
  }

  /**
   * Waits until the lease is valid. Platforms can't check an epoch, so call this directly before each request to one.
   */
  async confirm(): Promise<void> {
    while (!this.isCurrent) {
      await once(this.#renewals, "renewed", { signal: this.signal });
    }
    this.signal.throwIfAborted();
  }

  /** Repeats a call for as long as the coordinator or its database is away. */
  async persist<Result>(call: () => Promise<Result>): Promise<Result> {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        if (!hasCode(error, "unavailable")) throw error;
        await delay(500, { signal: this.signal });
      }
    }
  }

  /**
   * Stores a change that has been made in memory, after all earlier ones. If it fails, memory is wrong: so do all later
   * ones, and the lease ends. Returns the ids of the received messages that are unhandled.
   */
  commit(change: Change): Promise<string[]> {
    const request = { ...structuredClone(change), lease: this.id };
    const committed = this.#lastCommit.then(() => this.persist(() => this.#client.api.channels.commit(request)));
    this.#lastCommit = committed;
    const unhandledIds = committed.then((reply) => reply.unhandledIds);
    unhandledIds.catch((error) => this.end(error));
    return unhandledIds;
  }
}
