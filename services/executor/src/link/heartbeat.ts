import { EventEmitter, once } from "node:events";
import {
  BatonError,
  encode,
  HeartbeatReply,
  HeartbeatRequest,
  hasCode,
  isWithinLease,
  type Moment,
  now,
  subjects,
  type Welcome,
} from "@baton/protocol";
import type { Logger } from "pino";
import { callByHttp, type Link } from "./link.ts";

export type Report = Pick<HeartbeatRequest, "present" | "leaving" | "purged">;

interface Options {
  link: Link;
  boot: number;
  welcome: Welcome;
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
  #timer?: NodeJS.Timeout;
  #state: "resting" | "beating" | "beating_again" | "stopped" = "resting";
  #misses = 0;
  #lastHeard = now();

  constructor(options: Options) {
    this.#options = options;
    this.#leaseMs = options.welcome.leaseMs;
    this.#echo = options.welcome.echo;
    options.link.onDoubt = (): void => this.beat();
    void this.#followConnection();
  }

  get leaseIsGood(): boolean {
    return isWithinLease(this.#renewedAt, this.#leaseMs, now());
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
    for (let left = this.#state === "resting" ? 1 : 2; left > 0; left--) {
      this.beat();
      await once(this.#events, "exchanged", { signal });
    }
  }

  /** Sends a heartbeat now, or as soon as the one under way is answered. */
  beat(): void {
    if (this.#state === "beating") this.#state = "beating_again";
    if (this.#state !== "resting") return;
    clearTimeout(this.#timer);
    this.#state = "beating";
    void this.#exchange().then((restMs) => {
      if (this.#state === "stopped") return;
      const delayMs = this.#state === "beating_again" && this.#misses === 0 ? 0 : restMs;
      this.#state = "resting";
      this.#timer = setTimeout(() => this.beat(), delayMs);
      this.#events.emit("exchanged");
    });
  }

  stop(): void {
    this.#state = "stopped";
    clearTimeout(this.#timer);
  }

  async #followConnection(): Promise<void> {
    for await (const status of this.#options.link.nats.status()) {
      const { type } = status;
      this.#options.log.debug(
        { type, err: "error" in status ? status.error : undefined },
        "The NATS connection changed",
      );
      if (type === "disconnect" && this.#state !== "stopped") this.#askIfEnded();
      if (type !== "reconnect") continue;
      // A heartbeat sent before now is lost, and must not count against this connection.
      this.#lastHeard = now();
      // So are notices, and a reply makes up for them.
      this.beat();
    }
  }

  /** Returns how long to rest. */
  async #exchange(): Promise<number> {
    const { link, boot, report, reconcile, log } = this.#options;
    const sent = now();
    const intervalMs = this.#leaseMs / beatsPerLease;
    let reply: HeartbeatReply;
    try {
      const request = encode(HeartbeatRequest, { boot, echo: this.#echo, ...report() });
      reply = HeartbeatReply.decode(await link.request(subjects.heartbeat(link.nodeId), request, intervalMs * 1.5));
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
    this.#lastHeard = now();
    link.coordinatorId ??= reply.coordinatorId;
    link.http.learn(reply.coordinatorUrls, reply.url);
    link.appendSocket.tend();
    reconcile(reply);
    if (reply.outcome !== "renewed") return 0;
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
    if (this.#state === "stopped" || isWithinLease(this.#lastHeard, this.#leaseMs / 3, now())) return;
    this.#lastHeard = now();
    // The connection may be dead without having closed, or lead to a frozen coordinator.
    link.http.giveUpOn(link.http.url);
    link.appendSocket.drop();
    link.nats.reconnect().catch(() => {});
    this.#askIfEnded();
  }

  /** NATS doesn't say why it refuses a node. With no echo this renews nothing, and tells if the node was removed. */
  #askIfEnded(): void {
    const { link, boot, onEnd } = this.#options;
    callByHttp(link.http, "heartbeat", HeartbeatRequest.create({ boot }), this.#leaseMs).then(
      (reply) => this.#endsBoot(reply),
      (error) => hasCode(error, "forbidden") && onEnd(error),
    );
  }
}
