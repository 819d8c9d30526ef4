import { routes } from "@baton/protocol";
import type { Logger } from "pino";
import { type Dispatcher, Pool } from "undici";
import type { CoordinatorHttp } from "./http.ts";

/**
 * The node's road to the relay. A model may rightly say nothing for minutes, so silence can't tell a frozen coordinator
 * from a slow model. A coordinator that is relaying is therefore asked if it is alive, and dropped if it doesn't answer.
 */
export class RelayRoad {
  /** Sends each request to the coordinator in use at that moment, whatever its URL names. */
  readonly dispatcher: Pick<Dispatcher, "dispatch">;
  readonly #http: CoordinatorHttp;
  readonly #log: Logger;
  readonly #pools = new Map<string, Pool>();
  readonly #timer: NodeJS.Timeout;

  constructor(http: CoordinatorHttp, leaseMs: number, log: Logger) {
    this.#http = http;
    this.#log = log;
    this.dispatcher = { dispatch: (options, handler): boolean => this.#poolOf(http.url).dispatch(options, handler) };
    this.#timer = setInterval(() => {
      for (const [url, pool] of this.#pools) if (pool.stats.size > 0) void this.#probe(url, pool, leaseMs);
    }, leaseMs / 2).unref();
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await Promise.all([...this.#pools.values()].map((pool) => pool.destroy()));
  }

  #poolOf(url: string): Pool {
    const pool = this.#pools.get(url) ?? new Pool(url, { connect: { ca: this.#http.ca, timeout: 5000 } });
    this.#pools.set(url, pool);
    return pool;
  }

  /** Only silence counts. A coordinator that is stopping refuses connections, yet finishes the replies it has. */
  async #probe(url: string, pool: Pool, timeoutMs: number): Promise<void> {
    const signal = AbortSignal.timeout(timeoutMs);
    await pool.request({ path: routes.liveness, method: "GET", signal }).then(
      ({ body }) => body.dump(),
      () => {},
    );
    if (!signal.aborted || this.#pools.get(url) !== pool) return;
    this.#log.warn({ url }, "A coordinator that relays model requests has stopped answering");
    this.#pools.delete(url);
    this.#http.giveUpOn(url);
    await pool.destroy(new Error("the coordinator that relays it has stopped answering"));
  }
}
