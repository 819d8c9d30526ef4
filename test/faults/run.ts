import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect } from "@baton/client";
import type { Event } from "@baton/protocol";
import { testAgent } from "../support/acp-agent.ts";
import { type Cluster, startCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { linkAs } from "../support/link.ts";
import { recentOutput } from "../support/processes.ts";
import { Dice } from "./dice.ts";
import type { Evidence } from "./evidence.ts";
import { accountOf, findKey, trespass } from "./gather.ts";
import { coordinators, type Fault, inflict, leaseMs, nodes, waves } from "./plan.ts";
import { randomModel } from "./script.ts";
import { User } from "./user.ts";

/** One of each is at work at any time. */
const seats = [
  ["scratch", "full", "baton"],
  ["scratch", "full", "baton"],
  ["scratch", "ask", "baton"],
  ["portable", "full", "baton"],
  ["portable", "full", "baton"],
  ["fixed", "full", "baton"],
  ["scratch", "full", "outside"],
  ["portable", "ask", "outside"],
] as const;
const actionsPerSession = 60;
const settleMs = 90_000;

/** Users at work on a cluster while faults hit it. */
class Run {
  readonly users: User[] = [];
  readonly faults: Fault[] = [];
  readonly #staleWrites: string[] = [];
  readonly #crashes: string[] = [];
  readonly #clients: Client[];
  readonly #marksFile: string;
  #over = false;

  constructor(
    readonly cluster: Cluster,
    readonly seed: string,
  ) {
    this.#clients = cluster.urls.map((url) => connect({ token: cluster.token, url }));
    this.#marksFile = join(cluster.directory(), "marks");
    writeFileSync(this.#marksFile, "");
    const script = randomModel(seed, this.#marksFile);
    cluster.model.script = (request) => {
      cluster.model.requests.length = 0;
      return script(request);
    };
  }

  async play(faultCount: number) {
    // A client reconnects only to a coordinator that it has once reached.
    for (const client of this.#clients) await client.api.nodes.list();
    const actors = [this.#breakThings(faultCount), this.#writeLate(), ...seats.map((seat, n) => this.#sit(seat, n))];
    const ending = actors.map((actor) =>
      actor.finally(() => {
        this.#over = true;
      }),
    );
    await Promise.allSettled(ending);
    await Promise.all(ending);
  }

  async gather(): Promise<Evidence> {
    const { cluster, users } = this;
    // One that never settles is for the check to report.
    await Promise.allSettled(users.map((user) => user.finish(settleMs)));
    const subagentsAreIdle = async (user: User) =>
      (await accountOf(cluster, user)).subagents.every(({ session }) => session.state === "idle");
    await Promise.allSettled(users.map((user) => eventually(() => subagentsAreIdle(user))));
    const accounts = await Promise.all(users.map((user) => accountOf(cluster, user)));
    const idle = accounts.filter(({ log }) => log.session.state === "idle");
    await this.#noteCrashes();
    return {
      accounts,
      marks: readFileSync(this.#marksFile, "utf8").split("\n").filter(Boolean),
      refusals: cluster.model.refusals.splice(0),
      crashes: this.#crashes,
      staleWrites: this.#staleWrites,
      keyFoundIn: findKey(cluster, accounts),
      trespasses: (await Promise.all(idle.slice(0, seats.length).map((account) => trespass(cluster, account)))).flat(),
    };
  }

  close() {
    for (const user of this.users) user.close();
    for (const client of this.#clients) client.close();
  }

  #count(matches: (event: Event) => boolean) {
    return this.users.flatMap(({ watchers }) => watchers[0]?.events.filter(matches) ?? []).length;
  }

  /** Goes on past `faultCount` until some session has failed over, since a run without that shows little. */
  async #breakThings(faultCount: number) {
    const results = () => this.#count((event) => event.type === "tool_result" && event.status === "success");
    const failovers = () => this.#count((event) => event.type === "node_changed" && event.reason === "failover");
    for (const wave of waves(new Dice(`${this.seed} faults`))) {
      // A cluster that is always down breaks no guarantee, so each wave waits for work to be done since the last.
      const before = results();
      await eventually(() => this.#over || results() >= before + 3, settleMs).catch(() => this.#reportStall());
      const enough = this.faults.length >= faultCount && (failovers() > 0 || this.faults.length >= 3 * faultCount);
      if (this.#over || enough) return;
      await this.#noteCrashes();
      this.faults.push(...wave);
      await Promise.all(wave.map((fault) => inflict(this.cluster, fault)));
    }
  }

  #reportStall() {
    const sessions = this.users.slice(-seats.length).map(({ session }) => [session?.state, session?.waitingReason]);
    const facts = JSON.stringify({ lastFaults: this.faults.slice(-6), sessions });
    throw new Error(
      `Seed ${this.seed}: no work gets done after ${this.faults.length} faults. ${facts}\n${recentOutput()}`,
    );
  }

  async #noteCrashes() {
    for (const name of [...nodes, ...coordinators]) {
      const { isAlive, output, child } = this.cluster.process(name);
      if (isAlive) continue;
      this.#crashes.push(`${name} (${child.signalCode ?? child.exitCode}): ${output.slice(-2000)}`);
      await this.cluster.restart(name);
    }
  }

  async #sit([kind, permissions, agent]: (typeof seats)[number], seat: number) {
    for (let session = 0; !this.#over; session++) {
      const dice = new Dice(`${this.seed}.${seat}.${session}`);
      const place =
        kind === "scratch" ? { node: "", dir: "" } : { node: dice.pick(nodes), dir: this.cluster.directory() };
      const user = new User(this.#clients, dice, { kind, ...place });
      await user.open({ permissions, agent, model: this.cluster.model.config.model });
      this.users.push(user);
      for (let action = 0; action < actionsPerSession && !this.#over; action++) {
        await sleep(dice.between(50, 700));
        await user.doSomething();
      }
    }
  }

  /**
   * A real stale append is nearly always behind the head too, and is refused for that. These come from the holder and
   * follow the head, so only their epoch gives them away.
   */
  async #writeLate() {
    const dice = new Dice(`${this.seed} late`);
    while (!this.#over) {
      await sleep(200);
      const last = dice
        .pick([undefined, ...this.users.slice(-seats.length)])
        ?.watchers[0]?.events.findLast(({ seq }) => seq > 0);
      if (!last?.node || last.epoch < 2) continue;
      const link = linkAs(this.cluster, last.node, dice.pick(this.cluster.urls));
      const answer = await link.appendAfter(last, last.epoch - 1, 1000).catch(() => undefined);
      if (answer && answer !== "retry") this.#staleWrites.push(answer);
      await link.close();
    }
  }
}

/** Starts a cluster, puts it through at least `faultCount` faults, lets it settle, and says what happened. */
export async function runFaults(seed: string, faultCount: number) {
  const cluster = await startCluster({
    nodes: Object.fromEntries(nodes.map((name) => [name, ["--slots", "4"]])),
    coordinators: coordinators.length,
    privatePostgres: true,
    config: { agents: { outside: testAgent("outside") }, cluster: { lease_seconds: leaseMs / 1000 } },
  });
  const run = new Run(cluster, seed);
  try {
    await run.play(faultCount);
    const evidence = await run.gather();
    return { evidence, faults: run.faults, actions: run.users.flatMap(({ acknowledged }) => acknowledged) };
  } finally {
    run.close();
    await cluster.stop();
  }
}

export type Outcome = Awaited<ReturnType<typeof runFaults>>;
