// What a simulated node has in place of a model, tools and a disk.
import { type Message, type Model, noUsage } from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import { builtinAgent } from "../../services/executor/src/agents/builtin/driver.ts";
import type { NodeOptions } from "../../services/executor/src/node/node.ts";
import type { SessionFiles } from "../../services/executor/src/workspace/session-files.ts";
import { blankCheckpoint } from "../../services/executor/src/workspace/workspace.ts";

/** The model's next reply: its last words, or a call of the one tool, which has side effects and takes `ms`. */
export type Script = (messages: readonly Message[]) => string | { work: string; ms: number };

/** One start of the tool. */
export interface Work {
  work: string;
  node: string;
  outcome: "running" | "finished" | "killed";
}

const replyMs = 200;

function scriptedModel(script: Script, clock: Clock): Model {
  return {
    name: "simulated/model",
    contextWindow: async () => 1_000_000,
    async reply({ messages, signal, onText }) {
      const step = script(messages);
      const text = typeof step === "string" ? step : "";
      if (text) onText(text);
      await sleep(clock, replyMs, signal);
      const calls = typeof step === "string" ? [] : [{ name: "work", input: step, problem: "", opaque: "" }];
      return { text, calls, thinking: "", opaque: "", finishReason: "stop", cutOff: false, usage: noUsage };
    },
  };
}

function tools(node: string, clock: Clock, started: Work[]): NodeOptions["tools"] {
  type Toolbox = Awaited<ReturnType<NodeOptions["tools"]["open"]>>;
  const toolbox: Partial<Toolbox> = {
    specs: [{ name: "work", description: "Works for a while.", parameters: { type: "object" } }],
    problems: [],
    projectKnowledge: async () => ({ text: "", repository: "", problems: [] }),
    judge: async (_, input) => ({
      verdict: "allow",
      hasSideEffects: true,
      summary: "",
      rules: [],
      async run({ stop }) {
        const work: Work = { work: String(input.work), node, outcome: "running" };
        started.push(work);
        await sleep(clock, Number(input.ms), stop).catch(() => {});
        work.outcome = stop.aborted ? "killed" : "finished";
        return { status: stop.aborted ? "cancelled" : "success", output: work.work };
      },
    }),
  };
  return {
    open: async () => toolbox as Toolbox,
    hasBackground: () => false,
    takeBackgroundEnds: () => [],
    endBackground: async () => {},
    purge: async () => {},
  };
}

/** Workspaces that are always empty. */
function files(): NodeOptions["files"] {
  const workspace: Partial<SessionFiles> = {
    root: "/workspace",
    prepare: async () => ({ maybeNewer: false }),
    checkpoint: async () => ({
      record: blankCheckpoint,
      files: undefined,
      mergedHome: false,
      settle() {},
    }),
    history: { beginTurn() {}, ready: async () => undefined, async finishTurn() {} } as never,
    tracksAgent: () => false,
    setupCommand: async () => undefined,
    close() {},
  };
  const node: Partial<NodeOptions["files"]> = {
    prefetch() {},
    open: () => workspace as SessionFiles,
    arrivalEpoch: () => 0,
    forget() {},
    purge: async () => {},
  };
  return node as NodeOptions["files"];
}

export function simulatedMachine(node: string, clock: Clock, script: Script, started: Work[]) {
  const agents: NodeOptions["agents"] = {
    driverFor: () => builtinAgent(scriptedModel(script, clock)),
    isRunning: () => false,
    end: async () => {},
    purge: async () => {},
  };
  return { agents, tools: tools(node, clock, started), files: files(), repositories: {} as never };
}
