import { LRUCache } from "lru-cache";
import pTimeout from "p-timeout";
import { ping } from "../store/census.ts";
import type { Store } from "../store/store.ts";

export type Reach = Record<"database" | "nats", boolean>;

export interface Connection {
  readonly connected: boolean;
  roundTrip(): Promise<void>;
}

const answerMs = 2000;
const freshMs = 500;

function answers(asked: Promise<unknown>): Promise<boolean> {
  return pTimeout(asked, { milliseconds: answerMs }).then(
    () => true,
    () => false,
  );
}

/** Anyone may ask whether a coordinator is ready, so callers share one check, and its result for a moment. */
export function reachChecker(store: Store, bus: Connection): () => Promise<Reach> {
  const latest = new LRUCache<"reach", Reach>({
    max: 1,
    ttl: freshMs,
    async fetchMethod(): Promise<Reach> {
      const [database, nats] = await Promise.all([answers(ping(store.sql)), bus.connected && answers(bus.roundTrip())]);
      return { database, nats };
    },
  });
  return () => latest.forceFetch("reach");
}
