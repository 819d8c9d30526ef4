import type { Config } from "@baton/config";
import { type Clock, sleep } from "@baton/runtime";
import type { Logger } from "pino";
import type { Dispatcher } from "../registry/dispatcher.ts";
import { readLapsed, silenceNodes } from "../store/leases.ts";
import { deleteForgottenNodes, readNodes } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";

interface Parts {
  store: Store;
  config: Config;
  clock: Clock;
  dispatcher: Dispatcher;
  log: Logger;
  /** What heartbeats arrive on. */
  bus: { readonly connected: boolean; roundTrip(): Promise<void> };
  removeNode(nodeId: string): Promise<void>;
}

/** An ephemeral node that is silent for this many leases is not coming back. */
const ephemeralGraceLeases = 30;

/** Leases that lapse this close together are expired together. */
const minGapMs = 25;

export function leaseTickMs(leaseMs: number): number {
  return Math.min(1000, leaseMs / 8);
}

/** Expires leases, but only after this coordinator has been able to hear heartbeats for a whole lease. */
export class LeaseKeeper {
  readonly #parts: Parts;
  /** By the database's clock, which goes on while this process is frozen or its machine sleeps. */
  #lastTickMs = 0;
  #hearingSinceMs = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Also waits for the leases that would lapse before the next tick, so that ticks can be rare. */
  async tick(): Promise<void> {
    const { config, clock } = this.#parts;
    for (let leftMs = leaseTickMs(config.cluster.leaseMs); ; ) {
      const waitMs = Math.max((await this.#expire()) + 1, minGapMs);
      leftMs -= waitMs;
      if (leftMs < 0) return;
      await sleep(clock, waitMs);
    }
  }

  /** Resolves to how soon another lease can lapse. */
  async #expire(): Promise<number> {
    const { store, bus, config, dispatcher, log } = this.#parts;
    const { leaseMs } = config.cluster;
    if (!bus.connected) return leaseMs;
    await bus.roundTrip();
    const { nowMs, ids, oldestMs } = await readLapsed(store.sql, leaseMs);
    // After a pause heartbeats may have been missed. After the clock is set back, nodes need time to renew by it.
    if (nowMs - this.#lastTickMs > leaseMs / 2 || nowMs < this.#lastTickMs) this.#hearingSinceMs = nowMs;
    this.#lastTickMs = nowMs;
    if (ids.length > 0 && nowMs - this.#hearingSinceMs >= leaseMs) {
      // It is given the time that was just read, so a freeze before its update expires no further node.
      await silenceNodes(store, nowMs, leaseMs);
      log.warn({ nodeIds: ids }, "A node's lease has lapsed");
      for (const id of ids) dispatcher.nodeChanged(id).catch((err) => log.warn({ err }, "Placement failed"));
    }
    return Math.max(oldestMs ?? nowMs, this.#hearingSinceMs) + leaseMs - nowMs;
  }

  /** Starts the wait of a whole lease again, because heartbeats may have been missed. */
  distrust(): void {
    this.#lastTickMs = 0;
  }

  async forgetEphemeralNodes(): Promise<void> {
    const graceMs = ephemeralGraceLeases * this.#parts.config.cluster.leaseMs;
    for (const { id, profile, standing, seenAtMs } of await readNodes(this.#parts.store.sql)) {
      // A time in the future is from before the clock was set back.
      const silentSinceMs = Math.max(seenAtMs > this.#lastTickMs ? 0 : seenAtMs, this.#hearingSinceMs);
      const gone = profile.ephemeral && standing === "silent" && this.#lastTickMs - silentSinceMs > graceMs;
      if (gone) await this.#parts.removeNode(id);
    }
    await deleteForgottenNodes(this.#parts.store);
  }
}
