import { availableParallelism } from "node:os";
import { errorFromWire, limits } from "@baton/protocol";
import pLimit from "p-limit";
import type { Piscina } from "piscina";
import { collectGarbage } from "./garbage.ts";
import { type Jobs, jobs, type Outcome } from "./jobs.ts";
import { movable } from "./release.ts";

/** Reading and checking content keep the main thread busy too, so they leave it a core. Writing files doesn't. */
export const threadCounts = {
  reading: Math.max(1, Math.min(availableParallelism() - 1, limits.fileThreads.max)),
  writing: Math.min(availableParallelism(), limits.fileThreads.max),
};
type Work = keyof typeof threadCounts;
const reading = pLimit(threadCounts.reading);

/** Node 20 can't load TypeScript in a thread, so code that runs from its source does its jobs in place. */
const isBundled = import.meta.url.endsWith(".js");

let pool: Promise<Piscina> | undefined;

async function createPool(): Promise<Piscina> {
  const { Piscina } = await import("piscina");
  return new Piscina({
    filename: new URL("file-thread.cjs", import.meta.url).href,
    minThreads: 0,
    maxThreads: threadCounts.writing,
    idleTimeout: limits.fileThreads.idleMs,
    // A thread that waits in `Atomics.wait` never runs the finalizers that free the compressor's buffers.
    atomics: "disabled",
    recordTiming: false,
    trackUnmanagedFds: false,
    resourceLimits: { maxYoungGenerationSizeMb: 6 },
  });
}

async function runOnThread(name: keyof Jobs, input: object): Promise<Outcome> {
  pool ??= createPool();
  return (await pool).run({ name, input }, { transferList: movable(input) });
}

/** A thread that waits for the disk uses no core, so all threads read while files turn out not to be in memory. */
async function readOnThread(name: keyof Jobs, input: object): Promise<Outcome> {
  const blocksRead = process.resourceUsage().fsRead;
  const outcome = await runOnThread(name, input);
  if (name === "readFiles" || name === "readStretch") {
    reading.concurrency = process.resourceUsage().fsRead > blocksRead ? threadCounts.writing : threadCounts.reading;
  }
  return outcome;
}

/** The pool starts another thread for any job that finds the others busy, so reading jobs wait outside it. */
function run(work: Work, name: keyof Jobs, input: object): Promise<Outcome> {
  return work === "writing" ? runOnThread(name, input) : reading(readOnThread, name, input);
}

/**
 * Runs a job, on a thread if it is heavy. `weight` is about how many bytes it handles. The job's `bytes` may be moved
 * to the thread, and are then no longer readable here.
 */
export async function runJob<Name extends keyof Jobs>(
  name: Name,
  input: Parameters<Jobs[Name]>[0],
  weight: number,
): Promise<ReturnType<Jobs[Name]>> {
  type Output = ReturnType<Jobs[Name]>;
  if (!isBundled || weight <= limits.fileThreads.fromBytes) return jobs[name](input as never) as Output;
  const outcome = await run(name === "writeFiles" || name === "writeChunks" ? "writing" : "reading", name, input);
  collectGarbage("packs");
  if ("output" in outcome) return outcome.output as Output;
  const { message, code = "", isBaton } = outcome;
  throw isBaton ? errorFromWire(code, message) : Object.assign(new Error(message), { code });
}

/** Starts the threads while their work is still being listed, since each takes a tenth of a second to load. */
export function startThreads(work: Work): void {
  if (!isBundled) return;
  for (let count = 0; count < threadCounts[work]; count++) run(work, "nothing", {}).catch(() => {});
}
