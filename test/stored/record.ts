// Records what this version stores, for `stored.test.ts` to open ever after: npx tsx test/stored/record.ts
import { copyFileSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { version } from "@baton/protocol";
import { startCluster } from "../support/cluster.ts";
import { eventually } from "../support/eventually.ts";
import { steps } from "../support/model/model.ts";

const directory = join(import.meta.dirname, version);
mkdirSync(directory);

const script = steps(
  { thinking: "Plan first.", calls: [{ name: "update_tasks", input: { tasks: [{ text: "Write", status: "done" }] } }] },
  { text: "Writing.", calls: [{ name: "write_file", input: { path: "notes/ț.txt", content: "kept 保留" } }] },
  { calls: [{ name: "bash", input: { command: "printf 'a\\0b'" } }] },
  "Done.",
);
const cluster = await startCluster({ script, wire: "anthropic", nodes: { laptop: ["--kind", "local"] } });
const { client } = cluster;
const { id } = await client.create({ title: "Stored", folder: "old", settings: { permissions: "full" } });
const attachments = [
  await client.attach(id, { name: "a.txt", mediaType: "text/plain", bytes: Buffer.from("attached") }),
];
await client.send(id, "Remember this", { attachments });
const snapshot = join(cluster.homeOf("laptop"), "snapshots", `${id}.json`);
await eventually(() => readFileSync(snapshot, "utf8").includes('"type":"done"'));
copyFileSync(snapshot, join(directory, "snapshot.json"));

await client.api.nodes.remove({ name: "laptop" });
await client.send(id, "/queue still waiting");
await cluster.baton(["backup", join(directory, "backup.gz")]);
await cluster.stop();
