import { randomBytes } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { request } from "undici";
import { type Baton, startBaton } from "./baton.ts";
import { elapsedMs, type Figure } from "./measure.ts";
import { type BenchModel, promptFor } from "./model.ts";
import { drive } from "./workloads.ts";

interface Size {
  name: string;
  rounds: number;
  files: number;
  attachmentBytes: number;
}

const sizes: Size[] = [
  { name: "small", rounds: 1, files: 3, attachmentBytes: 1000 },
  { name: "large", rounds: 1500, files: 8000, attachmentBytes: 30_000_000 },
];

function writeProject(root: string, files: number) {
  for (let index = 0; index < files; index++) {
    const path = join(root, `part ${index % 97}`, `${index}.txt`);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, randomBytes(200 + (index % 23) * 200).toString("base64"));
  }
}

/** Each step uses what the ones before it made. */
function stepsOf({ cluster, client }: Baton, { rounds, files, attachmentBytes }: Size) {
  const [project, copy, elsewhere] = [cluster.directory(), cluster.directory(), cluster.directory()];
  writeProject(project, files);
  const attachment = join(elsewhere, "data.bin");
  writeFileSync(attachment, randomBytes(attachmentBytes));
  let id = "";
  const cli = async (...args: string[]) => {
    const { code, stdout, stderr } = await cluster.baton(args);
    if (code !== 0) throw new Error(`baton ${args.join(" ")}: ${stderr}`);
    return stdout;
  };
  const http = async (path: string, body: object) => {
    const headers = { authorization: `Bearer ${cluster.token}` };
    const response = await request(`${client.url}/api/${path}`, {
      method: "POST",
      headers,
      body: JSON.stringify(body),
    });
    const text = await response.body.text();
    if (response.statusCode !== 200) throw new Error(`${path}: ${text}`);
  };
  const drain = async (events: AsyncIterable<unknown>) => {
    for await (const _ of events);
  };
  const [long, short] = [promptFor("out", { rounds }), promptFor("out", { rounds: 0 })];
  return {
    "SDK: run": () => drain(client.run({ text: long })),
    "HTTP: run": () => http("sessions/run", { text: long }),
    "CLI: run": () => cli("run", "--scratch", long),
    "CLI: run --attach": () => cli("run", "--scratch", "--attach", attachment, short),
    "CLI: run --send": async () => {
      id = JSON.parse((await cli("run", "--send", project, "--json", short)).split("\n", 1)[0] as string).sessionId;
    },
    "CLI: run --session --json": () => cli("run", "--session", id, "--json", long),
    "SDK: watch": () => drain(client.watch(id, { untilIdle: true })),
    "HTTP: watch": () => http("sessions/watch", { sessionId: id, untilIdle: true }),
    "CLI: watch": () => cli("watch", id, "--until-idle"),
    "SDK: archive": () => client.archive(id),
    "CLI: session export": () => cli("session", "export", id),
    "CLI: session export --markdown": () => cli("session", "export", id, "--markdown"),
    "CLI: session show": () => cli("session", "show", id),
    "CLI: trace": () => cli("trace", id),
    "CLI: usage": () => cli("usage"),
    "CLI: files diff": () => cli("files", "diff", id),
    "CLI: files pull": () => cli("files", "pull", id),
    "CLI: files pull, into a new directory": () => cli("files", "pull", id, copy),
    "CLI: move": () => cli("move", id, "spare"),
    "CLI: backup": () => cli("backup", join(elsewhere, "backup.gz"), "--database-url", cluster.databaseUrl),
    "CLI: session delete": () => cli("session", "delete", id, "--yes"),
  };
}

/** Each feature once through each interface, on a small input and a large one. The chat and the web have their own suites. */
export async function benchInterfaces(model: BenchModel): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const size of sizes) {
    const baton = await startBaton(model, { bridged: true });
    try {
      await drive(baton, 4, 1000);
      for (const [name, step] of Object.entries(stepsOf(baton, size))) {
        if (name.endsWith("move")) await baton.cluster.join("spare", baton.flags);
        figures.push({ name: `${name}, ${size.name}`, value: await elapsedMs(step), unit: "ms" });
      }
    } finally {
      await baton.stop();
    }
  }
  return figures;
}
