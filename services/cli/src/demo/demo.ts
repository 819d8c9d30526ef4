import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Client } from "@baton/client";
import { BatonError } from "@baton/protocol";
import { upload } from "../client/files/seed.ts";
import { paint } from "../client/output/output.ts";
import { duration } from "../client/output/time.ts";
import { stopRequested } from "../stack/signals.ts";
import { ThrowawayCluster } from "./cluster.ts";
import { startScriptedModel } from "./model.ts";
import { DemoOutput } from "./output.ts";
import { projectFiles, prompt } from "./task.ts";

const nodes = { laptop: "local", "server-1": "server", "server-2": "server" };
const victim = "laptop";

async function setUp(cluster: ThrowawayCluster): Promise<{ client: Client; sessionId: string }> {
  const providers = { demo: { type: "openai", base_url: await startScriptedModel() } };
  const client = await cluster.startCoordinator({ model: "demo/scripted", providers });
  const { token } = await client.api.nodes.invite({ uses: Object.keys(nodes).length });
  await Promise.all(Object.entries(nodes).map(([name, kind]) => cluster.join(name, kind, token)));

  const project = join(cluster.root, "project");
  mkdirSync(project);
  for (const [name, text] of Object.entries(projectFiles)) writeFileSync(join(project, name), text);
  const { id } = await client.create({ placement: { preferNode: victim }, settings: { permissions: "full" } });
  await upload(client, id, project, cluster.homeOf("coordinator"));
  return { client, sessionId: id };
}

async function perform(cluster: ThrowawayCluster, signal: AbortSignal): Promise<void> {
  const stage = new DemoOutput();
  stage.line(`${paint("bold", "Baton demo.")} The nodes, tools and files are real. The model is scripted.`);
  stage.line(paint("dim", `Starting a coordinator and three nodes (${Object.keys(nodes).join(", ")})…`));
  const { client, sessionId } = await setUp(cluster);
  stage.line(`\n${paint("bold", `> ${prompt}`)}\n`);

  let killedAtMs: number | undefined;
  let heir = "";
  let hasPassed = false;
  for await (const event of client.run({ session: { resumeSessionId: sessionId }, text: prompt }, { signal })) {
    stage.show(event);
    if (event.type === "tool_output" && killedAtMs === undefined) {
      killedAtMs = Date.now();
      cluster.destroy(victim);
      stage.line(
        `\n${paint("red", `       ✗ kill -9 ${victim}, in the middle of the command. Its files are deleted too.`)}`,
      );
    }
    if (event.type === "context" && event.subject === "arrival" && killedAtMs !== undefined) {
      heir = event.node;
      const took = duration(event.atMs - killedAtMs);
      stage.line(`${paint("green", `       ✓ ${heir} has the session and its files, ${took} later.`)}\n`);
    }
    if (event.type === "tool_result") hasPassed = event.status === "success" && event.output.includes("tests passed");
  }
  if (!heir || !hasPassed) throw new BatonError("internal", "The demo's task did not finish on another node.");
  stage.line(`\nThe edit was made on ${victim} and its tests passed on ${heir}, in one turn.`);
  stage.line(`Run your own with ${paint("bold", "baton up")}.`);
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
