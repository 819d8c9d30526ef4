// What a simulated node has in place of processes: just enough to run the calls of `randomModel`.
import { appendFileSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import type { Policy, ToolOutcome } from "@baton/protocol";
import { sleep } from "@baton/runtime";
import type { OutsideTools, SessionToolbox } from "@baton/tools";
import type { NodeOptions } from "../../services/executor/src/node/node.ts";
import { checkCommand } from "../faults/script.ts";
import type { Process } from "./process.ts";
import type { Simulation } from "./simulation.ts";

export interface Place {
  sessionId: string;
  root: string;
}

/** One start of a command. */
export interface Command {
  token: string;
  node: string;
  outcome: "running" | "finished" | "killed";
}

function write(path: string, content: string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

export async function runCall(
  { commands, holders }: Simulation,
  process: Process,
  { sessionId, root }: Place,
  { name, input }: { name: string; input: Record<string, unknown> },
  stop: AbortSignal,
): Promise<ToolOutcome> {
  const [, token] = /made\/(t\d+)/.exec(JSON.stringify(input)) ?? [];
  if (input.command === checkCommand) {
    await sleep(process, 200, stop).catch(() => {});
    return { status: stop.aborted ? "cancelled" : Math.random() < 1 / 3 ? "error" : "success", output: "" };
  }
  if (!token) return { status: "success", output: "Nothing of note." };
  holders.checkStart(sessionId, process.host, token);
  const command: Command = { token, node: process.host, outcome: "running" };
  if (name === "bash") commands.push(command);
  try {
    write(join(root, "made", token), token);
    if (name !== "bash") return { status: "success", output: "Written.", changed: [`made/${token}`] };
    appendFileSync(join(root, "notes"), `${token}\n`);
  } catch (error) {
    return { status: "error", output: String(error) };
  }
  const listing = readdirSync(join(root, "made")).join("\n");
  await sleep(process, 1000 * Number(/sleep ([\d.]+)/.exec(String(input.command))?.[1] ?? 0), stop).catch(() => {});
  command.outcome = stop.aborted ? "killed" : "finished";
  return stop.aborted
    ? { status: "cancelled", output: listing }
    : { status: "success", output: `${listing}\nfinished` };
}

const verdictOf = (name: string, { level }: Policy) => (name === "read_file" || level === "full" ? "allow" : "ask");

function outsideTools({ root }: Place) {
  const tools: Partial<OutsideTools> = {
    isGuest: false,
    confinement: ({ level }) => ({ level, confined: false, sandboxed: false, proxied: false }),
    judge: async (name, _, policy) => ({ verdict: verdictOf(name, policy), rules: [] }),
    confine: async () => undefined,
    supervise: () => undefined,
    show: (path) => relative(root, resolve(root, path)),
    diff: () => "",
  };
  return tools as OutsideTools;
}

export function simulatedTools(simulation: Simulation, process: Process): NodeOptions["tools"] {
  const open = async (place: Place): Promise<SessionToolbox> => ({
    specs: [],
    problems: [],
    projectKnowledge: async () => ({ text: "", repository: "", problems: [] }),
    outside: () => outsideTools(place),
    confine: async () => undefined,
    startShell: () => Promise.reject(new Error("Shells are not simulated")),
    judge: async (name, input, policy) => ({
      verdict: verdictOf(name, policy),
      hasSideEffects: name !== "read_file",
      summary: name,
      rules: [],
      run: ({ stop }) => runCall(simulation, process, place, { name, input }, stop),
    }),
  });
  return {
    open,
    hasBackground: () => false,
    takeBackgroundEnds: () => [],
    backgroundOf: () => [],
    portsOf: () => async () => undefined,
    endBackground: async () => {},
    purge: async () => {},
  };
}
