import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Client } from "@baton/client";
import { BatonError } from "@baton/protocol";
import { upload } from "../client/files/seed.ts";
import { paint } from "../client/output/output.ts";
import { duration } from "../client/output/time.ts";
import { distPath } from "../stack/paths.ts";
import { stopRequested } from "../stack/signals.ts";
import { ThrowawayCluster } from "./cluster.ts";
import { startScriptedModel } from "./model.ts";
import { DemoOutput } from "./output.ts";
import { projectFiles, prompt } from "./task.ts";

const nodes = { laptop: "local", "server-1": "server", "server-2": "server" };
const model = "demo/scripted";

interface Demo {
  cluster: ThrowawayCluster;
  client: Client;
  output: DemoOutput;
  signal: AbortSignal;
}

async function startNodes(cluster: ThrowawayCluster): Promise<Client> {
  const providers = { demo: { type: "openai", base_url: await startScriptedModel() } };
  const client = await cluster.startCoordinator({ model, providers });
  const { token } = await client.api.nodes.invite({ uses: Object.keys(nodes).length });
  const agents = {
    demo: { command: process.execPath, args: [distPath("demo-agent.js")], state_env: "DEMO_AGENT_HOME" },
  };
  await Promise.all(Object.entries(nodes).map(([name, kind]) => cluster.join(name, kind, token, { agents })));
  return client;
}

/** Starts the task on `victim`, and kills that node during the tests. Resolves to the node that finished the task. */
async function failOver({ cluster, client, output, signal }: Demo, agent: string, victim: string): Promise<string> {
  const project = join(cluster.root, `project-${agent}`);
  mkdirSync(project);
  for (const [name, text] of Object.entries(projectFiles)) writeFileSync(join(project, name), text);
  const settings = { agent, model, permissions: "full" } as const;
  const { id } = await client.create({ placement: { preferNode: victim }, settings });
  await upload(client, id, project, cluster.homeOf("coordinator"));
  output.line(`\n${paint("bold", `> ${prompt}`)}\n`);

  let killedAtMs: number | undefined;
  let successor = "";
  let hasPassed = false;
  for await (const event of client.run({ session: { resumeSessionId: id }, text: prompt }, { signal })) {
    output.show(event);
    if (event.type === "tool_output" && killedAtMs === undefined) {
      killedAtMs = Date.now();
      cluster.destroy(victim);
      output.line(
        `\n${paint("red", `       ✗ kill -9 ${victim}, in the middle of the command. Its files are deleted too.`)}`,
      );
    }
    if (event.type === "context" && event.subject === "arrival" && killedAtMs !== undefined) {
      successor = event.node;
      const took = duration(event.atMs - killedAtMs);
      output.line(`${paint("green", `       ✓ ${successor} has the session and its files, ${took} later.`)}\n`);
    }
    if (event.type === "tool_result") hasPassed = event.status === "success" && event.output.includes("tests passed");
  }
  if (!successor || !hasPassed) throw new BatonError("internal", "The demo's task did not finish on another node.");
  output.line(`\nThe edit was made on ${victim} and its tests passed on ${successor}, in one turn.`);
  return successor;
}

async function perform(cluster: ThrowawayCluster, signal: AbortSignal): Promise<void> {
  const output = new DemoOutput();
  output.line(`${paint("bold", "Baton demo.")} The nodes, agents, tools and files are real. The model is scripted.`);
  output.line(paint("dim", `Starting a coordinator and three nodes (${Object.keys(nodes).join(", ")})…`));
  const demo = { cluster, client: await startNodes(cluster), output, signal };

  output.line(`\n${paint("bold", "1. Baton's own agent.")}`);
  const successor = await failOver(demo, "baton", "laptop");

  output.line(`\n${paint("bold", "2. An outside agent,")} which speaks ACP as Claude Code and Codex do.`);
  output.line("It is a small program made for this demo, on the same scripted model. Its");
  output.line("conversation is in a file of its own, which must follow it too.");
  await failOver(demo, "demo", successor);
  output.line(`\nRun your own with ${paint("bold", "baton up")}.`);
}

export async function demo(): Promise<void> {
  const cluster = new ThrowawayCluster();
  const stopping = new AbortController();
  process.once("SIGHUP", () => process.exit(130));
  const interrupted = stopRequested().then(() => {
    process.exitCode = 130;
  });
  try {
    await Promise.race([perform(cluster, stopping.signal), interrupted]);
  } finally {
    stopping.abort();
    await cluster.stop();
  }
  process.exit();
}
