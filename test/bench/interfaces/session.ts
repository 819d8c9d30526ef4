import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import type { Baton } from "../baton.ts";
import { git } from "../file-trees.ts";
import { promptFor } from "../model.ts";
import { drain, type Size, type Steps, waysInto } from "./ways.ts";

function writeProject(root: string, files: number) {
  for (let index = 0; index < files; index++) {
    const path = join(root, `part ${index % 97}`, `${index}.txt`);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, randomBytes(200 + (index % 23) * 200).toString("base64"));
  }
  git(root, "init", "-b", "main");
  git(root, "add", "--all");
  git(root, "commit", "-m", "Start");
}

async function loadInEditor({ cluster }: Baton, sessionId: string) {
  const running = cluster.spawn(["acp"]);
  const { stdin, stdout } = running.child;
  const bytes = Readable.toWeb(stdout.map((text) => Buffer.from(text)));
  const { agent } = acp
    .client({ name: "editor" })
    .onNotification("session/update", () => {})
    .connect(acp.ndJsonStream(Writable.toWeb(stdin), bytes));
  await agent.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
  await agent.request("session/load", { sessionId, cwd: cluster.root, mcpServers: [] });
  await running.dispose();
}

/** All that is done with one session and its files. */
export function sessionSteps(baton: Baton, { rounds, files, attachmentBytes }: Size): Steps {
  const { cluster, client } = baton;
  const { cli, http, allThree } = waysInto(baton);
  const [project, copy, attachment] = [cluster.directory(), cluster.directory(), join(cluster.directory(), "data.bin")];
  writeProject(project, files);
  writeFileSync(attachment, randomBytes(attachmentBytes));
  const [long, short] = [promptFor("out", { rounds }), promptFor("out", { rounds: 0 })];
  let id = "";
  return {
    "run: SDK": () => drain(client.run({ text: long })),
    "run: HTTP": () => http("sessions/run", { text: long }),
    "run: CLI": () => cli(["run", "--scratch", long]),
    "run --attach: CLI": () => cli(["run", "--scratch", "--attach", attachment, short]),
    "attach: SDK": async () => {
      const file = {
        name: "data.bin",
        mediaType: "application/octet-stream",
        bytes: readFileSync(attachment).reverse(),
      };
      await client.attach((await client.create()).id, file);
    },
    "run --send: CLI": async () => {
      id = JSON.parse((await cli(["run", "--send", project, "--json", short])).split("\n", 1)[0]).sessionId;
    },
    "run --session --json: CLI": () => cli(["run", "--session", id, "--json", long]),
    "run --attempts 3 --check: CLI": () => cli(["run", "--send", project, "--attempts", "3", "--check", "true", short]),
    ...allThree("watch", "sessions/watch", () => [{ sessionId: id, untilIdle: true }, ["watch", id, "--until-idle"]]),
    "load: an editor": () => loadInEditor(baton, id),
    "export: SDK": () => client.archive(id),
    "export: CLI": () => cli(["session", "export", id]),
    "export --markdown: CLI": () => cli(["session", "export", id, "--markdown"]),
    ...allThree("show", "sessions/get", () => [{ sessionId: id }, ["session", "show", id]]),
    "session turns: CLI": () => cli(["session", "turns", id]),
    ...allThree("search", "sessions/list", () => [{ search: "word" }, ["session", "list", "--search", "word"]]),
    "trace: CLI": () => cli(["trace", id]),
    ...allThree("usage", "sessions/usage", () => [{}, ["usage"]]),
    ...allThree("files ls", "files/readTree", () => [
      { sessionId: id, tree: "current", path: "" },
      ["files", "ls", id],
    ]),
    "files cat: CLI": () => cli(["files", "cat", id, "out"]),
    "files diff: CLI": () => cli(["files", "diff", id]),
    "files diff --turn: CLI": () => cli(["files", "diff", id, "--turn", "2"]),
    "files pull --branch: CLI": () => cli(["files", "pull", id, "--branch", "pulled"]),
    "files pull: CLI": () => cli(["files", "pull", id]),
    "files pull, into a new directory: CLI": () => cli(["files", "pull", id, copy]),
    "shell -- true: CLI": () => cli(["shell", id, "--", "true"]),
    ...allThree("fork", "sessions/fork", () => [{ sessionId: id }, ["fork", id]]),
    ...allThree("rewind --dry-run", "sessions/planRewind", () => [
      { sessionId: id, rewind: { turn: 1 } },
      ["rewind", id, "--turn", "1", "--dry-run"],
    ]),
    "rewind: SDK": () => client.rewind(id, { turn: 1 }),
    "rewind --undo: CLI": () => cli(["rewind", id, "--undo", "--yes"]),
    "_a spare node": () => cluster.join("spare", baton.flags),
    "move: CLI": () => cli(["move", id, "spare"]),
    "session delete: CLI": () => cli(["session", "delete", id, "--yes"]),
  };
}
