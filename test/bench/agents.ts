import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { agentPath, testAgent } from "../support/acp-agent.ts";
import { type Cluster, startCluster } from "../support/cluster.ts";
import { modelKey, type Step } from "../support/model/model.ts";
import { cpuMsOf, elapsedMs, type Figure, median, medianOf } from "./measure.ts";

/** Sends a prompt, and calls back at the first text of the answer. Resolves when the turn has ended. */
type Prompt = (onText?: () => void) => Promise<void>;

/** The test agent under the least client that there can be, which allows every call. */
function alone({ model, root }: Cluster): { prompt: Prompt; end(): void } {
  const env = { OPENAI_BASE_URL: `${model.url}/v1`, OPENAI_API_KEY: modelKey, TEST_AGENT_HOME: root };
  const child = spawn(process.execPath, [agentPath], { cwd: root, env: { ...process.env, ...env } });
  const heard = new EventEmitter();
  const send = (message: object) => child.stdin.write(`${JSON.stringify(message)}\n`);
  createInterface(child.stdout).on("line", (line) => {
    const { id, method, params, result } = line.startsWith("{") ? JSON.parse(line) : ({} as never);
    if (method === "session/request_permission") send({ id, result: { outcome: { optionId: "allow_once" } } });
    else heard.emit(params?.update.sessionUpdate ?? id, result);
  });
  const request = (method: string, params: object) => send({ id: method, method, params }) && once(heard, method);
  const opened = Promise.resolve(request("initialize", {})).then(() => request("session/new", {}));
  async function prompt(onText = () => {}) {
    await opened;
    heard.once("agent_message_chunk", onText);
    await request("session/prompt", { prompt: [{ type: "text", text: "go" }] });
  }
  return { prompt, end: () => child.kill() };
}

function throughBaton({ client }: Cluster): { prompt: Prompt; end(): void } {
  let resumeSessionId: string | undefined;
  async function prompt(onText = () => {}) {
    const settings = { agent: "mine", model: "scripted/test", permissions: "full" };
    let isFirst = true;
    for await (const event of client.run({ text: "go", session: { resumeSessionId, settings } })) {
      resumeSessionId = event.sessionId;
      if (event.type !== "text_delta" || !isFirst) continue;
      isFirst = false;
      onText();
    }
  }
  return { prompt, end: () => {} };
}

/** From nothing to the agent's first request. */
async function startMs(cluster: Cluster, start: typeof alone) {
  const startedMs = performance.now();
  let ms = 0;
  cluster.model.script = () => {
    ms = performance.now() - startedMs;
    return "Done.";
  };
  const agent = start(cluster);
  await agent.prompt();
  agent.end();
  return ms;
}

async function measure(cluster: Cluster, start: typeof alone) {
  const { model } = cluster;
  let askedAtMs = 0;
  const play = (...steps: Step[]) => {
    model.script = () => {
      askedAtMs = performance.now();
      model.requests.length = 0;
      return steps.shift() ?? { text: "Done, at last.", chunkMs: 20 };
    };
  };
  play();
  const agent = start(cluster);
  const textMs = await medianOf(40, async () => {
    let ms = 0;
    await agent.prompt(() => {
      ms = performance.now() - askedAtMs;
    });
    return ms;
  });
  const calls = 100;
  play(
    ...Array.from({ length: calls }, (_, n) => ({
      calls: [{ name: "write_file", input: { path: "x", content: `${n}` } }],
    })),
  );
  const callMs = (await elapsedMs(agent.prompt)) / calls;
  const chunks = 20_000;
  const frame = `data: ${JSON.stringify({ choices: [{ delta: { content: "word " } }] })}\n\n`;
  play({ raw: [frame.repeat(chunks)] });
  const cpuBefore = cpuMsOf(cluster.process("a").child.pid as number);
  await agent.prompt();
  const cpuMs = (cpuMsOf(cluster.process("a").child.pid as number) - cpuBefore) / chunks;
  agent.end();
  return { textMs, callMs, cpuMs };
}

/** What Baton adds to an outside agent, with the relay and a scratch workspace. */
export async function benchAgents(): Promise<Figure[]> {
  const cluster = await startCluster({
    nodes: { a: [] },
    direct: true,
    config: { agents: { mine: testAgent("mine") } },
  });
  try {
    // In pairs, so that a change in the machine's load hits both sides.
    const starts: { ownMs: number; addedMs: number }[] = [];
    while (starts.length < 16) {
      const ownMs = await startMs(cluster, alone);
      starts.push({ ownMs, addedMs: (await startMs(cluster, throughBaton)) - ownMs });
    }
    const [first = 0, ...later] = starts.map(({ addedMs }) => addedMs);
    const own = await measure(cluster, alone);
    const baton = await measure(cluster, throughBaton);
    return [
      {
        name: "the agent's own start, up to its first request",
        value: median(starts.map(({ ownMs }) => ownMs)),
        unit: "ms",
      },
      { name: "added to that", value: median(later), unit: "ms" },
      { name: "added the first time on a node, which loads the SDK", value: first, unit: "ms" },
      { name: "added to a reply's first update, from model to client", value: baton.textMs - own.textMs, unit: "ms" },
      { name: "the node's CPU for each update, relay included", value: baton.cpuMs, unit: "ms" },
      { name: "added to a call that writes a file", value: baton.callMs - own.callMs, unit: "ms" },
    ];
  } finally {
    await cluster.stop();
  }
}
