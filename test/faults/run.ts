import { loadavg } from "node:os";
import { connect } from "@baton/client";
import { formatToken, secretOf } from "@baton/protocol";
import { testAgent } from "../support/acp-agent.ts";
import { type Cluster, startCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { linkAs } from "../support/link.ts";
import { recentOutput } from "../support/processes.ts";
import { inspect } from "../support/servers/postgres.ts";
import { addBulk } from "./bulk.ts";
import { Crowd } from "./crowd.ts";
import { Dice } from "./dice.ts";
import type { Evidence, Outcome } from "./evidence.ts";
import { findKey, trespass } from "./gather.ts";
import { collectMarks } from "./marks.ts";
import { coordinators, type Fault, inflict, leaseMs, nodes, waves } from "./plan.ts";
import { randomModel } from "./script.ts";

const settleMs = 90_000;

/** Users at work on a cluster while faults hit it. */
class Run {
  readonly crowd: Crowd;
  readonly faults: Fault[] = [];
  readonly #crashes: string[] = [];

  constructor(
    readonly cluster: Cluster,
    readonly seed: string,
    readonly marks: Awaited<ReturnType<typeof collectMarks>>,
  ) {
    const clientsOf = (secret: string) => cluster.urls.map((url) => connect({ token: formatToken({ url, secret }) }));
    const dice = new Dice(`${seed} coordinators`);
    this.crowd = new Crowd(seed, {
      clientsOf,
      clients: clientsOf(secretOf(cluster.token)),
      model: cluster.model.config.model,
      directory: () => cluster.directory(),
      addBulk,
      linkAs: (node) => linkAs(cluster, node, dice.pick(cluster.urls)),
    });
    const script = randomModel(seed, marks.path);
    cluster.model.script = (request) => {
      cluster.model.requests.length = 0;
      return script(request);
    };
  }

  play(faultCount: number, maxStallMs: number) {
    return this.crowd.play(() => this.#breakThings(faultCount, maxStallMs));
  }

  async gather(): Promise<Evidence> {
    const { cluster, crowd } = this;
    const accounts = await crowd.settle(settleMs);
    const idle = accounts.filter(({ log }) => log.session.state === "idle").slice(0, 8);
    const trespasses = await Promise.all(idle.map((account) => trespass(cluster, account)));
    await this.#noteCrashes();
    return {
      ...crowd.findings,
      accounts,
      marks: this.marks.tokens,
      refusals: cluster.model.refusals.splice(0),
      crashes: this.#crashes,
      lateStarts: [],
      keyFoundIn: findKey(cluster, accounts),
      trespasses: [...trespasses.flat(), ...crowd.findings.trespasses],
    };
  }

  /** Goes on past `faultCount` until some session has failed over, since a run without that shows little. */
  async #breakThings(faultCount: number, maxStallMs: number) {
    const { crowd } = this;
    const results = () => crowd.count((event) => event.type === "tool_result" && event.status === "success");
    for (const wave of waves(new Dice(`${this.seed} faults`))) {
      // A cluster that is always down breaks no guarantee, so each wave waits for work to be done since the last.
      const before = results();
      await eventually(() => crowd.isOver || results() >= before + 3, settleMs).catch(() => this.#reportStall());
      const enough = this.faults.length >= faultCount && (crowd.failovers > 0 || this.faults.length >= 3 * faultCount);
      if (crowd.isOver || enough) return;
      this.faults.push(...wave);
      await Promise.all(wave.map((fault) => inflict(this.cluster, fault)));
      await this.#noteCrashes();
      await crowd.awaitRecovery(maxStallMs, () => this.#describe());
    }
  }

  async #describe() {
    const [load, output] = [loadavg(), recentOutput()];
    const watchersSaw = this.crowd.users.map(({ watchers }) => watchers[0]?.events.slice(-5));
    const sql = inspect(this.cluster.databaseUrl);
    const queries = await sql`
      select state, wait_event, pg_blocking_pids(pid) as blocked_by, pid, xact_start, left(query, 200) as query
      from pg_stat_activity where state <> 'idle'`.catch(String);
    await sql.end();
    return { lastFaults: this.faults.slice(-8), load, queries, output, watchersSaw };
  }

  #reportStall() {
    const sessions = this.crowd.users.slice(-8).map(({ session }) => [session?.state, session?.waitingReason]);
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
}

/** Starts a cluster, puts it through at least `faultCount` faults, lets it settle, and says what happened. */
export async function runFaults(seed: string, faultCount: number, maxStallMs = 2 * leaseMs): Promise<Outcome> {
  const cluster = await startCluster({
    nodes: Object.fromEntries(nodes.map((name) => [name, ["--slots", "4"]])),
    coordinators: coordinators.length,
    privatePostgres: true,
    config: { agents: { outside: testAgent("outside") }, cluster: { lease_seconds: leaseMs / 1000 } },
  });
  const run = new Run(cluster, seed, await collectMarks());
  try {
    await run.play(faultCount, maxStallMs);
    const evidence = await run.gather();
    const faults = run.faults.map(({ part, kind }) => `${part} ${kind}`);
    return { evidence, faults, outages: faults.length, actions: run.crowd.actions };
  } finally {
    run.crowd.close();
    run.marks.close();
    await cluster.stop();
  }
}
