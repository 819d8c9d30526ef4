import { setTimeout as sleep } from "node:timers/promises";
import { timed } from "./measure.ts";
import { type BenchModel, nowMs, type Plan, promptFor, standardPlan } from "./model.ts";
import type { System } from "./system.ts";

const roundsPerTurn = standardPlan.rounds + 1;

/** Keeps `sessions` turns going, each in a new session, until `forMs` has passed. */
export async function drive(system: System, sessions: number, forMs: number, plan: Partial<Plan> = {}) {
  let rounds = 0;
  const spent = await timed(system.processes, () => {
    const deadline = performance.now() + forMs;
    const lanes = Array.from({ length: sessions }, async (_, lane) => {
      // Paced turns take equally long, and would otherwise stay in step, as no real sessions do.
      if (plan.chunkMs) await sleep((lane / sessions) * plan.chunkMs * standardPlan.chunks);
      while (performance.now() < deadline) {
        const answer = await system.turn(promptFor(`file-${lane}`, plan));
        if (answer !== "word ".repeat(standardPlan.chunks)) throw new Error(`${system.name} answered "${answer}"`);
        rounds += roundsPerTurn;
      }
    });
    return Promise.all(lanes);
  });
  return { rounds, ...spent };
}

/** Rounds a second, with 64 sessions. */
export async function throughput(system: System, forMs: number, plan: Partial<Plan> = {}) {
  const { rounds, wallMs } = await drive(system, 64, forMs, plan);
  return (rounds / wallMs) * 1000;
}

/** Milliseconds a round, with one session. */
export async function latency(system: System, forMs: number, plan: Partial<Plan> = {}) {
  const { rounds, wallMs } = await drive(system, 1, forMs, plan);
  return wallMs / rounds;
}

/** Milliseconds of all servers' CPU a round, with 64 sessions whose chunks come 5 ms apart. */
export async function pacedCpu(system: System, forMs: number) {
  const { rounds, totalCpuMs } = await drive(system, 64, forMs, { chunkMs: 5 });
  return totalCpuMs / rounds;
}

let failovers = 0;

/** Milliseconds from SIGKILL of a worker, in the middle of a reply, to the next model request from another. */
export async function failover(system: System, model: BenchModel) {
  const id = `failover-${++failovers}`;
  const midway = model.reported((report) => report.id === id && report.round === 3);
  const doomed = await system.startDoomedTurn?.(promptFor(id, { rounds: 4, chunkMs: 10, report: true }));
  if (!doomed) return undefined;
  await midway;
  await sleep(100);
  const resumed = model.reported((report) => report.id === id && !report.hungUp);
  const killedMs = nowMs();
  doomed.kill();
  const { atMs } = await resumed;
  await doomed.finished;
  return atMs - killedMs;
}
