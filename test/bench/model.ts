import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";

export interface Plan {
  /** Tool rounds before the answer. */
  rounds: number;
  chunks: number;
  chunkMs: number;
  tool: "write_file" | "bash";
  /** Each chunk's text is the time it was sent. */
  stamp?: boolean;
  /** The server tells of each request, and of a client that hangs up. */
  report?: boolean;
}

/** Ten tool rounds and an answer, each of 20 chunks. Each call writes 1 KiB, which stays in the history. */
export const standardPlan: Plan = { rounds: 10, chunks: 20, chunkMs: 0, tool: "write_file" };

/** `id` names the file that the turn writes. */
export const promptFor = (id: string, plan: Partial<Plan> = {}) => JSON.stringify({ id, ...standardPlan, ...plan });

/** On the same scale in every process. */
export const nowMs = () => performance.timeOrigin + performance.now();

export interface Report {
  id: string;
  round: number;
  atMs: number;
  hungUp?: boolean;
}

export type BenchModel = Awaited<ReturnType<typeof startBenchModel>>;

export async function startBenchModel() {
  const child = fork(join(import.meta.dirname, "model-server.js"), { execArgv: [] });
  const [{ port }] = await once(child, "message");
  child.setMaxListeners(0);
  return {
    baseUrl: `http://127.0.0.1:${port}/v1`,
    pid: child.pid as number,
    /** The first report from now on that matches. */
    reported: (matches: (report: Report) => boolean) =>
      new Promise<Report>((resolve) => {
        const hear = (report: Report) => matches(report) && child.off("message", hear) && resolve(report);
        child.on("message", hear);
      }),
    stop: () => void child.kill(),
  };
}
