import { EventEmitter, once } from "node:events";
import { BatonError, type HeartbeatReply, type HeartbeatRequest, hasCode } from "@baton/protocol";
import { type Clock, isWithinLease, type Moment, momentOn, type Timer } from "@baton/runtime";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";

export type Report = Pick<HeartbeatRequest, "present" | "leaving" | "sleeping" | "purged">;

interface Options {
  link: Link;
  boot: number;
  clock: Clock;
  log: Logger;
  report(): Report;
  /** Called before the lease counts as renewed, so that a session that was lost is ended before it can act. */
  reconcile(reply: HeartbeatReply): void;
  /** This boot may never act again. */
  onEnd(reason: BatonError): void;
}

const beatsPerLease = 5;
const retryMs = 100;

/** Ends a boot whose memory of sessions may be ahead of the registry's. The node should start again. */
export const clusterRestored = new BatonError("conflict", "The cluster was restored from a backup.");

const endings = {
  removed: "This node was removed from the cluster. To add it again, run `baton join` with a new invite.",
  superseded: "A later start of this node has taken over. Is its home in use on two machines?",
};

/** Keeps the node's lease, and learns from each reply what it holds. */
export class Heartbeat {
  readonly #options: Options;
  readonly #events = new EventEmitter().setMaxListeners(0);
  #leaseMs: number;
  #echo: number;
  #renewedAt?: Moment;
  #timer?: Timer;
  #state: "idle" | "sending" | "sending_again" | "stopped" = "idle";
  #misses = 0;
  #lastHeard: Moment;

  constructor(options: Options) {
    this.#options = options;
    this.#leaseMs = options.link.welcome.leaseMs;
    this.#echo = options.link.welcome.echo;
    this.#lastHeard = this.#now();
    options.link.onCoordinatorLost = (): void => this.beat();
    options.link.onConnection((connected) => (connected ? this.#reconnected() : this.#askIfEnded()));
  }

  get leaseIsGood(): boolean {
    return isWithinLease(this.#renewedAt, this.#leaseMs, this.#now());
  }

  async confirmLease(signal: AbortSignal): Promise<void> {
    while (!this.leaseIsGood) {
      this.beat();
      await once(this.#events, "renewed", { signal });
    }
    signal.throwIfAborted();
  }

  /** Resolves when a heartbeat sent after this call has been answered or missed. */
  async exchanged(signal: AbortSignal): Promise<void> {
    for (let left = this.#state === "idle" ? 1 : 2; left > 0; left--) {
      this.beat();
      await once(this.#events, "exchanged", { signal });
    }
  }

  /** Sends a heartbeat now, or as soon as the one under way is answered. */
  beat(): void {
    if (this.#state === "sending") this.#state = "sending_again";
    if (this.#state !== "idle") return;
    this.#timer?.cancel();
    this.#state = "sending";
    void this.#exchange().then((waitMs) => {
      if (this.#state === "stopped") return;
      const delayMs = this.#state === "sending_again" && this.#misses === 0 ? 0 : waitMs;
      this.#state = "idle";
      this.#timer = this.#options.clock.after(delayMs, () => this.beat());
      this.#events.emit("exchanged");
    });
  }

  stop(): void {
    this.#state = "stopped";
    this.#timer?.cancel();
  }

  #now(): Moment {
    return momentOn(this.#options.clock);
  }

  /** Notices were lost with the old connection, and a heartbeat's reply makes up for them. */
  #reconnected(): void {
    // Heartbeats that were lost with it must not count against the new one.
    this.#lastHeard = this.#now();
    this.beat();
  }

  /** Sends one heartbeat. Returns how long to wait before the next. */
  async #exchange(): Promise<number> {
    const { link, boot, report, reconcile, log } = this.#options;
    const sent = this.#now();
    const intervalMs = this.#leaseMs / beatsPerLease;
    let reply: HeartbeatReply;
    try {
      reply = await link.heartbeat({ boot, echo: this.#echo, ...report() }, intervalMs * 1.5);
    } catch (err) {
      log.debug({ err }, "A heartbeat was not answered");
      this.#missed();
      return Math.min(retryMs * this.#misses, intervalMs / 2);
    }
    if (this.#state === "stopped" || this.#endsBoot(reply)) return intervalMs;
    if (this.#misses > beatsPerLease) log.info("The cluster is back in reach");
    this.#leaseMs = reply.leaseMs;
    this.#echo = reply.echo;
    this.#misses = 0;
    this.#lastHeard = this.#now();
    reconcile(reply);
    if (reply.outcome !== "renewed") return reply.outcome === "stale" ? 0 : intervalMs;
    this.#renewedAt = sent;
    this.#events.emit("renewed");
    return intervalMs;
  }

  #endsBoot({ outcome }: HeartbeatReply): boolean {
    if (outcome === "restored") {
      this.#options.onEnd(clusterRestored);
      return true;
    }
    if (outcome !== "removed" && outcome !== "superseded") return false;
    this.#options.onEnd(new BatonError(outcome === "removed" ? "forbidden" : "conflict", endings[outcome]));
    return true;
  }

  #missed(): void {
    const { link, log } = this.#options;
    if (++this.#misses === beatsPerLease + 1)
      log.warn("The cluster is out of reach; commands go on, and no new one starts");
    if (this.#state === "stopped" || isWithinLease(this.#lastHeard, this.#leaseMs / 3, this.#now())) return;
    this.#lastHeard = this.#now();
    link.reconnect();
    this.#askIfEnded();
  }

  /** NATS doesn't say why it refuses a node, so the coordinator is asked whether the node was removed. */
  #askIfEnded(): void {
    const { link, boot, onEnd } = this.#options;
    if (this.#state === "stopped") return;
    link.askStanding(boot, this.#leaseMs).then(
      (reply) => this.#endsBoot(reply),
      (error) => hasCode(error, "forbidden") && onEnd(error),
    );
  }
}
