import { BatonError, hasCode, limits } from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import { LRUCache } from "lru-cache";
import { Batcher } from "../store/batcher.ts";
import { findKnownHashes } from "../store/credentials.ts";
import { sha256 } from "../store/identity.ts";
import type { Store } from "../store/store.ts";

const { perMinute, screenEveryMs, maxScreened } = limits.failedLogins;

const tooMany = (): BatonError =>
  new BatonError(
    "rate_limited",
    "This token or link was not accepted, and too many have failed lately. Check it, and try again in a minute.",
  );

/**
 * Bounds what wrong secrets cost. It counts for the whole coordinator, since behind a proxy all callers share an address.
 * Past the limit, secrets not seen before wait for one shared query, so a right one is late but still gets in.
 */
export class Throttle {
  readonly #accepted = new LRUCache<string, true>({ max: 10_000 });
  readonly #screen: Batcher<string, boolean>;
  readonly #clock: Clock;
  #waiting = 0;
  #failures = 0;
  #sinceMs = 0;

  constructor(store: Store, clock: Clock) {
    this.#clock = clock;
    this.#screen = new Batcher(
      clock,
      async (hashes) => {
        await sleep(clock, screenEveryMs);
        const known = new Set(await findKnownHashes(store.sql, hashes));
        return hashes.map((hash) => known.has(hash));
      },
      maxScreened,
    );
  }

  /** `check` has failed if it finds nothing, or throws `unauthenticated`. */
  async attempt<Found>(secret: string, check: () => Promise<Found>): Promise<Found> {
    const hash = sha256(secret);
    const nowMs = this.#clock.monotonic();
    if (nowMs - this.#sinceMs > 60_000) [this.#sinceMs, this.#failures] = [nowMs, 0];
    if (this.#failures >= perMinute && !this.#accepted.has(hash)) await this.#requireKnown(hash);
    const found = await check().catch((error) => {
      if (hasCode(error, "unauthenticated")) this.#failed(hash);
      throw error;
    });
    if (found) this.#accepted.set(hash, true);
    else this.#failed(hash);
    return found;
  }

  #failed(hash: string): void {
    this.#accepted.delete(hash);
    this.#failures++;
  }

  async #requireKnown(hash: string): Promise<void> {
    if (this.#waiting >= maxScreened) throw tooMany();
    this.#waiting++;
    if (!(await this.#screen.add(hash).finally(() => this.#waiting--))) throw tooMany();
  }
}
