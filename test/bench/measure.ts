import { readdirSync, readFileSync } from "node:fs";

export interface Figure {
  name: string;
  value: number;
  unit: string;
}

export function percentile(values: readonly number[], share: number) {
  return values.toSorted((a, b) => a - b)[Math.min(Math.floor(values.length * share), values.length - 1)] as number;
}

export const median = (values: readonly number[]) => percentile(values, 0.5);

function readProc(path: string) {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

function readThreads(pid: number, file: string) {
  const threads = readProc(`${pid}/stat`) ? readdirSync(`/proc/${pid}/task`) : [];
  return threads.map((thread) => readProc(`${pid}/task/${thread}/${file}`));
}

/** Running `ps` would stall the clients in this process, and so add to the delays that they measure. */
export function withDescendants(pid: number): number[] {
  const children = readThreads(pid, "children").join(" ").match(/\d+/g) ?? [];
  return [pid, ...children.map(Number).flatMap(withDescendants)];
}

/** Time on a CPU of every thread, from the scheduler's own count, which is exact where tick sampling is not. */
export function cpuMsOf(pid: number) {
  return readThreads(pid, "schedstat").reduce((sum, stat) => sum + Number(stat.split(" ")[0]) / 1e6, 0);
}

export function residentMbOf(pid: number) {
  return Number(/VmRSS:\s+(\d+)/.exec(readProc(`${pid}/status`))?.[1] ?? 0) / 1024;
}

/** The memory of a process and its descendants. A page that several share is divided among them. */
export function proportionalMbOf(pid: number) {
  const kbOf = (each: number) => Number(/^Pss:\s+(\d+)/m.exec(readProc(`${each}/smaps_rollup`))?.[1] ?? 0);
  return withDescendants(pid).reduce((sum, each) => sum + kbOf(each), 0) / 1024;
}

/** Runs `work`, and returns how long it took and the CPU time of each named process with its descendants. */
export async function timed(processes: Record<string, number>, work: () => Promise<unknown>) {
  const read = () => {
    const groups = Object.entries(processes).map(([name, pid]) => [name, withDescendants(pid)] as const);
    return groups.flatMap(([name, pids]) => pids.map((pid) => ({ name, pid, ms: cpuMsOf(pid) })));
  };
  const before = new Map(read().map(({ pid, ms }) => [pid, ms]));
  const startedMs = performance.now();
  await work();
  const wallMs = performance.now() - startedMs;
  const cpuMs: Record<string, number> = {};
  for (const { name, pid, ms } of read()) cpuMs[name] = (cpuMs[name] ?? 0) + ms - (before.get(pid) ?? 0);
  return { wallMs, cpuMs, totalCpuMs: Object.values(cpuMs).reduce((sum, ms) => sum + ms, 0) };
}

export async function elapsedMs(work: () => Promise<unknown>) {
  const startedMs = performance.now();
  await work();
  return performance.now() - startedMs;
}

export async function medianOf(times: number, sample: () => Promise<number>) {
  const samples: number[] = [];
  while (samples.length < times) samples.push(await sample());
  return median(samples);
}
