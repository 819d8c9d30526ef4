import type { Client } from "@baton/client";
import { type ChannelLease, hasCode } from "@baton/protocol";
import { momentOn, systemClock } from "@baton/runtime";
import delay, { clearDelay } from "delay";
import type { Logger } from "pino";
import { type Cluster, RunningChannel } from "./channel.ts";
import { Lease } from "./lease.ts";

/** How long stopping waits for a send that is under way. */
const stopGraceMs = 3000;

/** Runs every channel that no other coordinator's runner holds. */
export class ChannelRunner {
  readonly #cluster: Cluster;
  readonly #client: Client;
  readonly #log: Logger;
  readonly #id = crypto.randomUUID();
  readonly #running = new Map<Lease, Promise<void>>();
  readonly #claiming: Promise<void>;
  #stopping = false;
  #pause?: Promise<void>;

  constructor(cluster: Cluster, log: Logger) {
    this.#cluster = cluster;
    this.#client = cluster.client;
    this.#log = log;
    this.#claiming = this.#claimOften();
  }

  /** Looks at once for new, changed and removed channels. */
  refresh(): void {
    if (this.#pause) clearDelay(this.#pause);
  }

  /** Hands the channels over, so that no other runner has to wait for their leases to lapse. */
  async stop(): Promise<void> {
    this.#stopping = true;
    this.refresh();
    for (const lease of this.#running.keys()) lease.end();
    await Promise.race([Promise.all([this.#claiming, ...this.#running.values()]), delay(stopGraceMs)]);
    const leave = { runner: this.#id, leaving: true };
    await this.#client.api.channels.claim(leave, { signal: AbortSignal.timeout(stopGraceMs) }).catch(() => {});
  }

  async #claimOften(): Promise<void> {
    let starting = true;
    let leaseMs = 2000;
    while (!this.#stopping) {
      // Begun before the claim, so that a refresh during it is not lost.
      this.#pause = delay(leaseMs / 4);
      try {
        leaseMs = await this.#claim(starting);
        starting = false;
      } catch (err) {
        this.#log[hasCode(err, "unavailable") ? "debug" : "warn"]({ err }, "Can't claim the channels");
      }
      await this.#pause;
    }
  }

  async #claim(starting: boolean): Promise<number> {
    const sentAt = momentOn(systemClock);
    const held = [...this.#running.keys()].filter(({ signal }) => !signal.aborted);
    const claim = { runner: this.#id, held: held.map(({ id }) => id), starting };
    const { leases, leaseMs } = await this.#client.api.channels.claim(claim);
    const isFor = (lease: Lease, { channelId, epoch }: ChannelLease): boolean =>
      lease.id.channelId === channelId && lease.id.epoch === epoch;
    for (const lease of held) if (!leases.some((id) => isFor(lease, id))) lease.end();
    for (const id of this.#stopping ? [] : leases) {
      (held.find((lease) => isFor(lease, id)) ?? this.#start(id)).renew(sentAt, leaseMs);
    }
    return leaseMs;
  }

  #start(id: ChannelLease): Lease {
    const lease = new Lease(this.#client, id);
    const run = async (): Promise<void> => {
      const state = await this.#client.api.channels.load(id, { signal: lease.signal });
      lease.signal.throwIfAborted();
      this.#log.info({ channel: state.name }, "Running the channel");
      const channel = new RunningChannel(this.#cluster, lease, state, this.#log);
      await channel.finished();
      // After a lost lease, another runner may have told the platform that the bot is online.
      if (this.#stopping && lease.isCurrent) await channel.signOff();
    };
    lease.signal.addEventListener("abort", () => {
      const { reason } = lease.signal;
      if (reason?.name === "AbortError" || hasCode(reason, "not_held", "unavailable")) return;
      this.#log.warn({ err: reason }, "A channel failed, and will start again");
    });
    const ran = run().catch((error) => lease.end(error));
    this.#running.set(
      lease,
      ran.finally(() => this.#running.delete(lease)),
    );
    return lease;
  }
}
