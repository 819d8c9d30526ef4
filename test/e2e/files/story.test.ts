import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, gate, Window } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ localNode: true, nodes: { server: [] }, config: { cluster: { lease_seconds: 3 } } });
});
afterAll(() => cluster.stop());

const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
const lines = Array.from({ length: 20 }, (_, index) => `line ${index + 1}\n`).join("");

test("a laptop freezes mid-turn, a server finishes and commits, and a pull gives both sides' edits", async () => {
  const repo = cluster.directory();
  const git = (...args: string[]) => execFileSync("git", [...identity, ...args], { cwd: repo, encoding: "utf8" });
  const put = (path: string, text: string) => writeFileSync(join(repo, path), text);
  const contentOf = (path: string) => readFileSync(join(repo, path), "utf8");
  git("init", "-q", "-b", "main");
  put("app.txt", lines);
  put("notes.txt", "committed\n");
  put(".gitignore", "node_modules\n");
  git("add", ".");
  git("commit", "-qm", "Begin");
  put("notes.txt", "uncommitted\n");
  mkdirSync(join(repo, "node_modules"));
  put("node_modules/big.js", "ignored");

  const held = gate();
  const edit = (line: number) => ({
    name: "edit_file",
    input: { path: "app.txt", old_text: `line ${line}\n`, new_text: `agent ${line}\n` },
  });
  cluster.model.script = steps(
    { calls: [edit(1)] },
    ({ messages }) =>
      messages.some(({ text }) => text.includes("on the node server"))
        ? { calls: [edit(3), bash(`cat notes.txt; ls; git ${identity.join(" ")} commit -qm "Edit the app" app.txt`)] }
        : { text: "Next", hold: held.opened, calls: [bash("touch stale")] },
    "Done.",
  );
  const started = await cluster.baton(["run", "--portable", "--permissions", "full", "--detach", "go"], { cwd: repo });
  const window = new Window(cluster.client, started.stdout.trim());
  await window.seen("tool_result");
  await window.seen("text_delta");
  expect(window.all("notice")[0]?.message).toContain("node_modules/");

  await cluster.freeze("local");
  held.open();
  put("app.txt", contentOf("app.txt").replace("line 20", "user 20"));
  expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "server" });
  expect(window.all("tool_result").at(-1)).toMatchObject({
    status: "success",
    output: "uncommitted\napp.txt\nnotes.txt\n",
  });
  window.close();

  await cluster.thaw("local");
  cluster.model.script = () => "Awake.";
  await (await begin(cluster.client, "hello", { placement: { node: "local" } })).seen("done");
  expect(existsSync(join(repo, "stale"))).toBe(false);

  const pulled = await cluster.baton(["files", "pull", window.id]);
  expect(pulled.code, pulled.stderr).toBe(0);
  expect(contentOf("app.txt")).toBe(
    lines.replace("line 1\n", "agent 1\n").replace("line 3", "agent 3").replace("line 20", "user 20"),
  );
  expect(git("log", "--format=%s", `baton/${window.id}`)).toBe("Edit the app\nBegin\n");
  expect([contentOf("notes.txt"), contentOf("node_modules/big.js")]).toEqual(["uncommitted\n", "ignored"]);
});
