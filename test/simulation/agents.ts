// The node's real agents. The outside one speaks ACP over streams in this process, and keeps its memory on the disk.
import { EventEmitter } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { isOutsideAgent, type Message } from "@baton/protocol";
import { sleep } from "@baton/runtime";
import type { PipedProcess } from "@baton/tools";
// The node loads this when it first needs it, which would take real time in the middle of a run.
import "../../services/executor/src/agents/acp/driver.ts";
import type { AgentSpec } from "../../services/executor/src/agents/acp/spec.ts";
import { type Agents, NodeAgents } from "../../services/executor/src/agents/agents.ts";
import { builtinAgent } from "../../services/executor/src/agents/builtin/driver.ts";
import { nextReply, simulatedModel } from "./model.ts";
import type { Process } from "./process.ts";
import type { Simulation } from "./simulation.ts";
import { type Place, runCall } from "./tools.ts";

const spec: AgentSpec = {
  name: "outside",
  asksFirst: true,
  carries: () => true,
  detect: async () => ({ login: "unknown" }),
  launch: async ({ stateDir }) => ({ command: "outside", args: [stateDir], env: {} }),
};

const kinds: Record<string, string> = { bash: "execute", write_file: "edit", read_file: "read" };

/** Like the real ones, it forgets a round that it had not finished. */
function startAgent(simulation: Simulation, process: Process, place: Place, stateDir: string) {
  const [stdin, stdout, stderr] = [new PassThrough(), new PassThrough(), new PassThrough()];
  const [sessionId, file] = ["conversation", join(stateDir, "conversation")];
  const awaited = new Map<string, (result: { outcome: { optionId?: string } }) => void>();
  let prompting = new AbortController();
  const send = (message: object) =>
    stdout.writable && stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const update = (update: object) => send({ method: "session/update", params: { sessionId, update } });

  async function call({ name, input }: { name: string; input: Record<string, unknown> }, signal: AbortSignal) {
    const toolCallId = crypto.randomUUID();
    const locations = input.path ? [{ path: resolve(place.root, String(input.path)) }] : [];
    update({ sessionUpdate: "tool_call", toolCallId, title: name, kind: kinds[name], rawInput: input, locations });
    const options = ["allow_once", "reject_once"].map((kind) => ({ kind, optionId: kind, name: kind }));
    const params = { sessionId, toolCall: { toolCallId }, options };
    send({ id: toolCallId, method: "session/request_permission", params });
    const { outcome } = await new Promise<{ outcome: { optionId?: string } }>((done) => awaited.set(toolCallId, done));
    const ran =
      outcome.optionId === "allow_once" && (await runCall(simulation, process, place, { name, input }, signal));
    signal.throwIfAborted();
    const status = ran && ran.status === "success" ? "completed" : "failed";
    update({ sessionUpdate: "tool_call_update", toolCallId, status, rawOutput: ran ? ran.output : "" });
  }

  async function prompt(blocks: { text: string }[]) {
    prompting = new AbortController();
    const { signal } = prompting;
    const messages: Message[] = existsSync(file) ? JSON.parse(readFileSync(file, "utf8")) : [];
    messages.push(...blocks.map(({ text }) => ({ role: "user" as const, text, images: [] })));
    try {
      for (;;) {
        await sleep(process, 100, signal);
        const { text, calls } = await nextReply(simulation, messages, Object.keys(kinds));
        update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
        for (const each of calls) await call(each, signal);
        messages.push({ role: "assistant", text, thinking: "", opaque: "", calls: [] });
        writeFileSync(file, JSON.stringify(messages));
        if (calls.length === 0) return { stopReason: "end_turn" };
      }
    } catch (error) {
      if (signal.aborted) return { stopReason: "cancelled" };
      throw error;
    }
  }

  createInterface(stdin).on("line", async (line) => {
    const { id, method, params, result } = JSON.parse(line);
    if (!method) return awaited.get(id)?.(result);
    if (method === "session/cancel") return prompting.abort();
    const opened = { protocolVersion: 1, sessionId, agentCapabilities: { sessionCapabilities: { resume: {} } } };
    await (method === "session/prompt" ? prompt(params.prompt) : Promise.resolve(opened)).then(
      (result) => send({ id, result }),
      ({ message }) => send({ id, error: { code: -32603, message } }),
    );
  });

  const child = Object.assign(new EventEmitter(), { stdin, stdout, stderr });
  const exited = new Promise((resolve) => child.once("close", () => resolve({ signal: "SIGKILL" })));
  const kill = async () => {
    prompting.abort();
    awaited.clear();
    stdout.end();
    child.emit("close");
  };
  return { child, exited, ended: exited, kill, end: kill } as unknown as PipedProcess;
}

export function simulatedAgents(simulation: Simulation, process: Process, home: string): Agents {
  const startProcess = async (_: string, [stateDir = ""]: readonly string[], { cwd }: { cwd: string }) =>
    startAgent(simulation, process, { sessionId: stateDir.split("/").at(-2) ?? "", root: cwd }, stateDir);
  const catalog = { machine: { home, env: {} }, find: () => spec, carries: (path: string) => !path.endsWith(".tmp") };
  const agents = new NodeAgents({
    name: process.host,
    home,
    clock: process,
    catalog,
    tools: { startProcess },
  } as never);
  return {
    driverFor: (choice, session) =>
      isOutsideAgent(choice.agent)
        ? agents.driverFor({ ...choice, model: "" }, session)
        : builtinAgent(simulatedModel(simulation, process)),
    isRunning: (id) => agents.isRunning(id),
    end: (id) => agents.end(id),
    purge: (id) => agents.purge(id),
  };
}
