import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { retentionTickMs } from "@baton/protocol";
import type { Context } from "../context.ts";
import { announceCoordinator } from "../store/nodes.ts";
import { endStalledTransactions, isTransient } from "../store/store.ts";
import { collectUnusedBlobs } from "./collect-blobs.ts";
import { LeaseKeeper, leaseTickMs } from "./leases.ts";
import { applyRetention } from "./retention.ts";

/** How long a lost wake-up can delay a watcher, a waiting session or a revocation. */
const backstopMs = 1000;

/** Starts all that a coordinator does unasked. It ends when `signal` is aborted. */
export function startChores(context: Context, signal: AbortSignal): void {
  const { store, wire, feeds, dispatcher, sentry, transactor, log } = context;
  setMaxListeners(0, signal);

  function every(intervalMs: number, chore: () => Promise<unknown>): void {
    const repeat = async (): Promise<void> => {
      for (;;) {
        await sleep(intervalMs, undefined, { signal });
        await chore().catch((err) =>
          log[isTransient(err) || !wire.connected || signal.aborted ? "debug" : "warn"]({ err }, "A chore failed"),
        );
      }
    };
    repeat().catch(() => {});
  }

  const leases = new LeaseKeeper(context);
  wire.onGap = (): void => {
    leases.distrust();
    feeds.interruptLists();
  };
  every(leaseTickMs(context.config.cluster.leaseMs), () => leases.tick());
  every(backstopMs, async () => wire.announce());
  every(backstopMs, () => feeds.poll());
  every(backstopMs, () => dispatcher.sweep());
  every(2 * backstopMs, () => endStalledTransactions(store.sql));
  every(2 * backstopMs, () => sentry.recheck());
  every(60_000, () => announceCoordinator(store, context.address.url));
  every(5 * backstopMs, () => wire.supplyAccountIfStale());
  const { sessionMs, checkpointMs } = context.config.retention;
  every(retentionTickMs(Math.min(sessionMs, checkpointMs)), () => applyRetention(context));
  every(60_000, () => leases.forgetEphemeralNodes());
  every(2 * backstopMs, () => collectUnusedBlobs(store, transactor));
}
