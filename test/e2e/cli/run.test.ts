import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { Terminal } from "../../support/clients/terminal.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { bash, gate, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({
    localNode: ["--label", "os=any"],
    nodes: { a: ["--label", "os=any", "--max-permissions", "edit"] },
  });
});
afterAll(() => cluster.stop());

const lines = (text: string) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
const newest = async () => (await cluster.client.api.sessions.list({ limit: 1 })).sessions[0];

test("run works in the current directory, and a pipe gets the answer alone", async () => {
  const cwd = cluster.directory();
  cluster.model.script = steps({ text: "Writing it.", calls: [write("é b.txt", "x")] }, (request) =>
    cluster.model.requests.filter(({ prompt, round }) => prompt === "pipe it" && round === request.round).length === 1
      ? { text: "Half a rep", drop: true }
      : "All \u001b]0;title\u0007done.",
  );
  const { code, stdout, stderr } = await cluster.baton(["run", "--permissions", "edit", "pipe", "it"], { cwd });
  expect({ code, stdout }).toEqual({ code: 0, stdout: "All ␛]0;title␇done.\n" });
  expect(stderr).toMatch(/Running on local\.\nWriting it\.\n● write_file é b\.txt\n.*Trying again/s);
  expect(readFileSync(join(cwd, "é b.txt"), "utf8")).toBe("x");
});

test("a prompt on stdin is the same however it was saved", async () => {
  cluster.model.script = ({ prompt }) => JSON.stringify(prompt);
  const saved = "\ufeffcafé\r\n你好\r\n";
  for (const input of [saved, Buffer.from(saved, "utf16le")]) {
    expect((await cluster.baton(["run"], { input })).stdout).toBe('"café\\n你好"\n');
  }
});

test("with no terminal a call is denied, and the flag that stderr names allows it", async () => {
  const cwd = cluster.directory();
  cluster.model.script = steps({ calls: [bash("touch made")] }, "Tried.");
  const denied = await cluster.baton(["run", "go"], { cwd });
  expect([denied.code, readdirSync(cwd)]).toEqual([3, []]);
  const rule = /--allow '(.+?)'/.exec(denied.stderr)?.[1] ?? "";
  expect([(await cluster.baton(["run", "--allow", rule, "go"], { cwd })).code, readdirSync(cwd)]).toEqual([
    0,
    ["made"],
  ]);
});

test("the advice after a denial names no level that the node refuses", async () => {
  cluster.model.script = steps({ calls: [bash("touch made")] }, "Tried.");
  const { stderr } = await cluster.baton(["run", "--node", "a", "go"]);
  expect(stderr).toContain("Run it at a terminal. a allows at most --permissions edit.");
  expect(stderr).not.toContain("full");
});

test("a prompt on stdin in another encoding than UTF-8 brings a warning", async () => {
  cluster.model.script = () => "Done.";
  const { stderr } = await cluster.baton(["run", "-"], { input: Buffer.from("café", "latin1") });
  expect(stderr).toContain("not UTF-8");
});

test("files in other encodings are read and edited, or else the cause is named once", async () => {
  const cwd = cluster.directory();
  const bigEndian = (text: string) => Buffer.from(`\ufeff${text}`, "utf16le").swap16();
  writeFileSync(join(cwd, "AGENTS.md"), Buffer.from("Say café.", "latin1"));
  writeFileSync(join(cwd, "é b.txt"), bigEndian("thé\r\nvert\r\n"));
  const read = { name: "read_file", input: { path: "é b.txt" } };
  const edit = { name: "edit_file", input: { path: "é b.txt", old_text: "vert", new_text: "glacé" } };
  cluster.model.script = steps({ calls: [read, edit] }, "Done.");
  const attached = ["--attach", "é b.txt", "--attach", "AGENTS.md"];
  const { stderr } = await cluster.baton(["run", "--permissions", "edit", ...attached, "go"], { cwd });
  expect(stderr).toContain("AGENTS.md has characters that are not UTF-8");
  expect(readFileSync(join(cwd, "é b.txt"))).toEqual(bigEndian("thé\r\nglacé\r\n"));
  const sent = JSON.stringify(cluster.model.requests.at(-1)?.body);
  expect(sent.split("thé\\nvert\\n")).toHaveLength(3);
  expect(sent).toContain("(9 bytes), which has characters that are not UTF-8");

  cluster.model.script = () => "Done.";
  const again = await cluster.baton(["run", "--session", (await newest())?.id ?? "", "again"]);
  expect(again).toMatchObject({ code: 0, stderr: expect.not.stringContaining("AGENTS.md") });
});

test("a joined node's token is not left in the list of processes", () => {
  const args = execFileSync("ps", ["-o", "args=", "-p", String(cluster.process("a").pid)], { encoding: "utf8" });
  expect(args.trim()).toBe("baton join");
});

test("a subagent's denied call counts too", async () => {
  const spawn = { name: "spawn_subagent", input: { prompt: "child" } };
  cluster.model.script = steps(
    ({ prompt }) => ({ calls: [prompt === "child" ? bash("touch made") : spawn] }),
    "Tried.",
  );
  expect(await cluster.baton(["run", "--node", "local", "go"])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("--allow 'bash_in_workspace(touch"),
  });
});

test("a terminal is asked, and a question answered in another window is settled", async () => {
  const cwd = cluster.directory();
  const ask = { name: "ask_user", input: { questions: [{ text: "Which?", options: ["red", "blue"] }] } };
  cluster.model.script = steps(
    { calls: [bash("touch one")] },
    { calls: [bash("touch two")] },
    { calls: [ask] },
    ({ results }) => `Got ${results}`,
  );
  const terminal = await Terminal.open(["run", "go"], { home: cluster.homeOf("coordinator"), cwd, rows: 60 });
  onTestFinished(() => terminal.close());
  await terminal.shows(/touch one.*\[n\]o/s);
  await terminal.enter("y");
  await terminal.shows(/touch two.*\[n\]o/s);
  await cluster.client.send((await newest())?.id ?? "", "/deny");
  await terminal.shows(/Settled elsewhere.*own answer/s);
  await terminal.enter("7");
  await terminal.shows(/numbered from 1 to 2.*own answer/s);
  await terminal.enter("2");
  await terminal.shows(/Got .*blue.*exit 0/s);
  expect(readdirSync(cwd)).toEqual(["one"]);
});

test("Ctrl-C stops its own prompt, in the queue or running, and no other", async () => {
  cluster.model.script = () => ({ text: "So far", hold: gate().opened });
  const first = cluster.spawn(["run", "--json", "first"]);
  const [, id = ""] = await first.waitFor(/"text_delta","sessionId":"(\w+)"/);
  const second = cluster.spawn(["run", "--session", id.slice(0, 8), "second"]);
  await second.waitFor("busy with an earlier prompt");
  second.signal("SIGINT");
  expect((await second.result).code).toBe(130);
  expect(await newest()).toMatchObject({ state: "running", queue: [] });

  first.signal("SIGINT");
  const { code, stdout } = await first.result;
  expect([code, lines(stdout).at(-1)]).toMatchObject([130, { type: "done", reason: "stopped" }]);
});

test("--timeout ends a wait, whose reason is given", async () => {
  const { code, stdout, stderr } = await cluster.baton(["run", "--label", "gpu=1", "--timeout", "1s", "go"]);
  expect([code, stdout]).toEqual([1, ""]);
  expect(stderr).toContain("Waiting: 2 nodes: 2 lack label gpu=1");
  expect(await newest()).toMatchObject({ state: "idle", lastDone: "stopped" });
});

test("a retry with the same key joins the first run, files and all", async () => {
  const dir = cluster.directory();
  writeFileSync(join(dir, "notes.txt"), "attached words");
  cluster.model.script = ({ body }) => (JSON.stringify(body).includes("notes.txt") ? "Seen." : "Missing.");
  const args = ["run", "--key", "once", "--send", dir, "--attach", join(dir, "notes.txt"), "keyed"];
  const before = cluster.model.requests.length;
  expect([await cluster.baton(args), await cluster.baton(args)]).toMatchObject(
    Array(2).fill({ code: 0, stdout: "Seen.\n" }),
  );
  expect(cluster.model.requests.length - before).toBe(1);
});

test("watch --until-idle exits as run does, also when it starts after the turn's last record", async () => {
  cluster.model.script = () => ({ calls: [bash("true")] });
  const flags = ["--detach", "--permissions", "full", "--max-rounds", "1"];
  const id = (await cluster.baton(["run", ...flags, "go"])).stdout.trim();
  expect(await cluster.baton(["watch", id, "--until-idle"])).toMatchObject({ code: 1 });
  expect(await cluster.baton(["watch", id, "--until-idle", "--json", "--after", "1000"])).toMatchObject({ code: 1 });
});

test("--detach, send and watch make up a conversation", async () => {
  cluster.model.script = steps({ calls: [bash("echo hi")] }, ({ results }) => `It said ${results}`);
  const id = (await cluster.baton(["run", "--detach", "later"])).stdout.trim();
  await eventually(async () => (await newest())?.state === "needs_input");
  expect((await cluster.baton(["session", "show", id])).stdout).toMatch(/Waits for you:\n.*echo hi/);
  expect((await cluster.baton(["send", id, "/approve"])).stdout).toBe("Approved.\n");
  expect((await cluster.baton(["watch", id, "--until-idle"])).stdout).toMatch(
    /^> later\n.*● bash echo hi\n.*It said hi/s,
  );
  const events = lines((await cluster.baton(["watch", id, "--until-idle", "--after", "2", "--json"])).stdout);
  expect([events[0].type, "seq" in events[0], events[1].seq]).toEqual(["session_updated", false, 3]);

  const cut = cluster.spawn(["watch", id]);
  cut.child.stdout.destroy();
  expect(await cut.result).toMatchObject({ code: 0, stderr: "" });
});

test("--each answers by node, and fails for one that can't", async () => {
  cluster.model.script = ({ body }) => /on the node (\w+)/.exec(JSON.stringify(body))?.[1] ?? "";
  const all = await cluster.baton(["run", "--each", "--label", "os=any", "who"]);
  expect(all).toMatchObject({ code: 0, stdout: "── a ──\na\n── local ──\nlocal\n" });
  const some = await cluster.baton(["run", "--each", "--json", "--permissions", "full", "who"]);
  expect([some.code, ...lines(some.stdout)]).toMatchObject([
    1,
    { node: "a", ok: false, error: expect.stringContaining("allows at most edit") },
    { ok: true, text: "local" },
  ]);
});

test("a prefix that only a snapshot has is completed", async () => {
  cluster.model.script = steps(
    { calls: [bash("true")] },
    ({ body }) => `${JSON.stringify(body).includes("remember me")}`,
  );
  await cluster.baton(["run", "--permissions", "full", "remember me"], { cwd: cluster.directory() });
  const id = (await newest())?.id ?? "";
  const snapshots = join(cluster.homeOf("local"), "snapshots");
  await eventually(() => existsSync(join(snapshots, `${id}.json`)));
  const lost = "feedfacefeedfaceface";
  writeFileSync(
    join(snapshots, `${lost}.json`),
    readFileSync(join(snapshots, `${id}.json`), "utf8").replaceAll(id, lost),
  );
  expect(await cluster.baton(["run", "--session", "feedface", "--permissions", "full", "again"])).toMatchObject({
    code: 0,
    stdout: "true\n",
  });
});

test.each([
  [["--session", "abc", "--prefer-node", "a", "go"], "--prefer-node applies only to a new session"],
  [["--node", "a", "--portable", "go"], "The current directory is not on a"],
  [["--send", "missing", "go"], "There is no directory"],
  [["--attach", "missing", "go"], "Can't attach missing"],
  [["--attach", "\u001b[2J", "go"], "Can't attach ␛[2J"],
  [["--attach", "/dev/zero", "go"], "it is over 50 MiB"],
  [[], "The prompt is empty"],
])("run %j is refused", async (args, message) => {
  expect(await cluster.baton(["run", ...args])).toEqual({
    code: 2,
    stdout: "",
    stderr: expect.stringContaining(message),
  });
});

test("--each fails for a node that is offline, and no other answers for it", async () => {
  cluster.model.script = () => "Here.";
  await cluster.terminate("a");
  await eventually(async () => (await cluster.client.api.nodes.list()).nodes[0]?.state === "offline");
  expect(await cluster.baton(["run", "--each", "who"])).toMatchObject({
    code: 1,
    stdout: "── a (failed) ──\nIt is offline.\n── local ──\nHere.\n",
  });
});
