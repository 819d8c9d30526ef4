import { mkdirSync } from "node:fs";
import { Crowd } from "../faults/crowd.ts";
import { Dice } from "../faults/dice.ts";
import type { Outcome } from "../faults/evidence.ts";
import { coordinators, leaseMs, nodes } from "../faults/plan.ts";
import { randomModel } from "../faults/script.ts";
import { codeOf, linkOver } from "../support/link.ts";
import { diskOf } from "./disks.ts";
import { Faults } from "./faults.ts";
import { Simulation } from "./simulation.ts";

/** Once the faults have ended, every session has run all that it was given within this time. */
export const settleMs = 60_000;

async function play(simulation: Simulation, seed: number, faultCount: number): Promise<Outcome> {
  const { users } = simulation;
  let directories = 0;
  const linkAs = (name: string) => {
    const node = simulation.nodes.find(({ host }) => host === name);
    if (!node) throw new Error(`There is no node ${name}`);
    return linkOver(node.httpFrom(users));
  };
  const crowd = new Crowd(`${seed}`, {
    clients: simulation.clientsOf(simulation.secret),
    clientsOf: (secret) => simulation.clientsOf(secret),
    model: simulation.config.model,
    directory(node) {
      const path = `${diskOf(node)}/project-${++directories}`;
      mkdirSync(path, { recursive: true });
      return path;
    },
    linkAs,
  });
  const faults = new Faults(simulation, new Dice(`${seed} faults`));
  // A run in which no session has failed over shows little, so it goes on for a while until one has.
  const hasShownEnough = () => faults.outages > 200 || (crowd.failovers > 0 && crowd.findings.staleWrites.length > 0);
  const noteFailure = (error: Error) => void simulation.crashes.push(`A user's call failed: ${error?.stack ?? error}`);
  await crowd
    .play(() => faults.inflict(() => crowd.isOver || (faults.kinds.length >= faultCount && hasShownEnough())))
    .catch(noteFailure);
  const accounts = (await crowd.settle(settleMs).catch(noteFailure)) ?? [];
  const { trespasses } = crowd.findings;
  for (const { log } of accounts.filter(({ log }) => log.session.state === "idle").slice(-3)) {
    const { node, epoch, sessionId } = log.records.findLast((record) => record.node) ?? {};
    if (!node || !epoch || !sessionId) continue;
    const code = await codeOf(linkAs(node).call("readLog", { holding: { sessionId, epoch }, after: 0 }));
    trespasses.push({ what: `${node}'s read of ${sessionId}`, code, expected: "not_held" });
  }
  const { refusals, crashes, holders, commands } = simulation;
  const marks = commands.map(({ token }) => token);
  const { lateStarts } = holders;
  const evidence = { ...crowd.findings, accounts, marks, refusals, crashes, lateStarts, keyFoundIn: [] };
  crowd.close();
  return { evidence, faults: faults.kinds, outages: faults.outages, actions: crowd.actions };
}

/** Puts a simulated cluster through at least `faultCount` faults, lets it settle, and says what happened. */
export async function simulate(seed: number, faultCount: number) {
  const simulation = await Simulation.start(seed);
  const { world, network, logged } = simulation;
  const onCrash = (error: unknown) => void simulation.crashes.push(String((error as Error)?.stack ?? error));
  process.on("unhandledRejection", onCrash);
  try {
    simulation.config.cluster.leaseMs = leaseMs;
    simulation.script = randomModel(`${seed}`, "marks");
    for (const name of coordinators) await simulation.addCoordinator(name);
    for (const name of nodes) await simulation.addNode(name);
    const startMs = Date.now();
    const outcome = await world.run(play(simulation, seed, faultCount), Number.POSITIVE_INFINITY);
    const logs = outcome.evidence.accounts.map(({ log, subagents }) =>
      [log, ...subagents].map(({ records }) => records),
    );
    const digest = network.history.update(JSON.stringify(logs)).digest("hex");
    return { ...outcome, logged, digest, virtualMs: Date.now() - startMs };
  } finally {
    await simulation.stop();
    process.off("unhandledRejection", onCrash);
  }
}
