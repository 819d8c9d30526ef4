import { existsSync, mkdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { sleeper } from "../../../packages/tools/src/testing.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, gate, isRunning, read, untilExists, type Window, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: [], b: [] }, config: { cluster: { lease_seconds: 2 } } });
});
afterEach(() =>
  eventually(async () => (await cluster.client.api.nodes.list()).nodes.every(({ state }) => state === "online")),
);
afterAll(() => cluster.stop());

const onA = { placement: { preferNode: "a" } };
const moves = (window: Window) => window.all("node_changed").map(({ node, reason }) => `${reason} ${node}`);
const statuses = (window: Window) => window.all("tool_result").map(({ status }) => status);

test("a killed node's session goes on elsewhere with its files, and its command is not run again", async () => {
  const marks = join(cluster.directory(), "marks");
  const { sleep, count } = sleeper();
  const sleeps = `set -m; (${sleep} &); ${sleep} | cat`;
  cluster.model.script = steps(
    { calls: [write("notes.txt", "kept")] },
    { calls: [bash(`echo $$ >> ${marks}; echo half > partial; echo started; ${sleeps}`), write("after", "")] },
    { calls: [bash("ls; cat notes.txt")] },
    "Done.",
  );
  const window = await begin(cluster.client, "go", onA);
  await eventually(() => count() === 2);
  await cluster.kill("a");

  expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "b" });
  expect(moves(window)).toEqual(["placed a", "failover b"]);
  expect(window.all("node_changed").map(({ from }) => from)).toEqual(["", "a"]);
  expect(statuses(window)).toEqual(["success", "unknown", "cancelled", "success"]);
  expect(window.all("tool_result")[3]?.output.trim()).toBe("notes.txt\nkept");
  expect(JSON.stringify(cluster.model.requests.at(-1)?.messages)).toMatch(/may have run.*You are on the node b/);
  expect(readFileSync(marks, "utf8").trim().split("\n")).toHaveLength(1);
  await eventually(() => count() === 0);
  await cluster.restart("a");
});

test("the upload of a large checkpoint, and its restore, show their progress", async () => {
  const [size, held] = [3_000_000, gate()];
  cluster.model.script = steps(
    { calls: [bash(`head -c ${size} /dev/urandom > large`)] },
    { hold: held.opened, text: "Done." },
  );
  const window = await begin(cluster.client, "go", onA);
  const finishes = (activity: string) =>
    eventually(() => window.all("progress").find((event) => event.activity === activity && event.doneBytes === size));
  expect(await finishes("uploading files")).toMatchObject({ node: "a", totalBytes: size, seq: 0 });
  await window.seen("tool_result");
  await cluster.kill("a");
  expect(await finishes("restoring files")).toMatchObject({ node: "b", totalBytes: size, seq: 0 });
  held.open();
  await window.seen("done");
  await cluster.restart("a");
});

test.each(["freeze", "cutOff"] as const)(
  "after %s the session moves at the end of the lease, and the node then runs nothing stale",
  async (fault) => {
    const dir = cluster.directory();
    const held = gate();
    let requests = 0;
    cluster.model.script = ({ round }) => {
      if (round > 0) return "Done.";
      const first = ++requests === 1;
      return {
        text: "Thinking",
        hold: first ? held.opened : undefined,
        calls: [bash(`touch ${dir}/${first ? "stale" : "fresh"}`)],
      };
    };
    const window = await begin(cluster.client, "go", onA);
    await window.seen("text_delta");
    await cluster[fault]("a");
    held.open();
    expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "b" });

    await cluster[fault === "freeze" ? "thaw" : "heal"]("a");
    cluster.model.script = () => "Back.";
    await (await begin(cluster.client, "later", { placement: { node: "a" } })).seen("done");
    expect([existsSync(join(dir, "fresh")), existsSync(join(dir, "stale"))]).toEqual([true, false]);
    expect((await window.session()).head).toBe(window.records.length);
  },
);

test("a node that learns it has lost a session kills its command", async () => {
  cluster.model.script = steps({ calls: [bash("echo pid $$; sleep 60")] }, "Done.");
  const window = await begin(cluster.client, "go", onA);
  const pid = Number((await window.seen("tool_output")).text.split(" ")[1]);
  await cluster.cutOff("a");
  await window.seen("done");
  expect(isRunning(pid)).toBe(true);
  await cluster.heal("a");
  await eventually(() => !isRunning(pid));
});

test("a fixed directory waits for its node, says why, and its long command is undisturbed", async () => {
  const dir = cluster.directory();
  cluster.model.script = steps({ calls: [bash(untilExists("go"))] }, "Done.");
  const window = await begin(cluster.client, "go", { workspace: { kind: "fixed", node: "a", dir } });
  await window.prints("started");
  await cluster.freeze("a");
  expect((await window.becomes("waiting")).waitingReason).toBe(
    "a is offline, and the session needs it: its directory is fixed on a",
  );
  await cluster.thaw("a");
  await window.becomes("running");
  writeFileSync(join(dir, "go"), "");
  await window.seen("done");
  expect(window.all("tool_result")).toMatchObject([{ status: "success", output: expect.stringContaining("finished") }]);
  expect(moves(window)).toEqual(["placed a"]);
});

test("a node that is cut off for longer than the model's retries goes on when it is back", async () => {
  const provider = cluster.model.config.providers.scripted;
  cluster.options.config = { providers: { own: provider } };
  await cluster.join("own-model");
  const offline = gate();
  cluster.model.script = () => offline.opened.then(() => ({ status: 503, headers: { "retry-after-ms": "1" } }));
  const window = await begin(cluster.client, "go", {
    placement: { node: "own-model" },
    settings: { model: "own/test" },
  });
  await window.seen("context");
  await cluster.cutOff("own-model");
  await window.becomes("waiting");
  const asked = cluster.model.requests.length;
  offline.open();
  await eventually(() => cluster.model.requests.length === asked + limits.modelRetry.retries);
  cluster.model.script = () => "Back.";
  await cluster.heal("own-model");
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
  await cluster.client.api.nodes.remove({ name: "own-model" });
});

test("a stop ends a turn whose node is away", async () => {
  cluster.model.script = () => ({ calls: [bash("echo started; sleep 60"), read("x")] });
  const window = await begin(cluster.client, "go", { placement: { node: "a" } });
  await window.prints("started");
  await cluster.cutOff("a");
  await window.becomes("waiting");
  await window.send("/stop");
  expect(await window.seen("done")).toMatchObject({ reason: "stopped", node: "" });
  expect(statuses(window)).toEqual(["unknown", "cancelled"]);
  await cluster.heal("a");
});

test("a tool that keeps killing its executor fails the turn after three recoveries", async () => {
  cluster.model.script = ({ prompt }) => (prompt === "go" ? { calls: [bash("kill -9 $PPID; sleep 60")] } : "Fine.");
  const window = await begin(cluster.client, "go", { placement: { node: "a" } });
  for (let death = 1; death <= 4; death++) {
    await window.seen("call_started", death);
    await cluster.process("a").result;
    await cluster.restart("a");
  }
  expect(await window.seen("done")).toMatchObject({ reason: "failed" });
  expect(window.all("error")).toMatchObject([{ code: "recovery_cap" }]);
  expect(statuses(window)).toEqual(Array(4).fill("unknown"));
  await window.send("again");
  expect(await window.seen("done", 2)).toMatchObject({ reason: "completed" });
});

test("after its machine has rebooted, a node's files are never older than the log", async () => {
  cluster.model.script = ({ prompt, round }) => (round === 0 ? { calls: [bash(prompt)] } : "Done.");
  const window = await begin(cluster.client, "echo written > file", { placement: { node: "a" } });
  await window.seen("done");
  await cluster.kill("a");
  const root = join(cluster.homeOf("a"), "workspaces", window.id);
  writeFileSync(join(root, "file"), "");
  utimesSync(`${root}.arrival`, 0, 0);
  await cluster.restart("a");
  await window.send("cat file");
  expect(await window.seen("tool_result", 2)).toMatchObject({ output: "written\n" });
});

test("an approval outlives its node", async () => {
  cluster.model.script = steps({ calls: [bash("echo approved")] }, "Done.");
  const window = await begin(cluster.client, "go", { ...onA, settings: { permissions: "ask" } });
  await window.becomes("needs_input");
  await cluster.kill("a");
  await window.seen("node_changed", 2);
  await window.send("/approve");
  await window.seen("done");
  expect(window.all("approval_requested")).toHaveLength(1);
  expect(window.all("tool_result")).toMatchObject([{ status: "success", node: "b" }]);
  await cluster.restart("a");
});

test.each(["move", "drain", "terminate"] as const)(
  "%s hands the session over at the end of the round, with no unknown outcome",
  async (how) => {
    const flag = join(cluster.directory(), "go");
    cluster.model.script = steps(
      { calls: [bash(`${untilExists(flag)}; echo made > file`)] },
      ({ messages, results }) => {
        const onB = messages.some(({ text }) => text.includes("on the node b"));
        return onB && results[0]?.includes("made") ? "Done." : { calls: [bash(onB ? "cat file" : "sleep 0.1")] };
      },
    );
    const window = await begin(cluster.client, "go", onA);
    await window.prints("started");
    if (how === "move") await window.send("/move b");
    if (how === "drain") await cluster.client.api.nodes.drain({ name: "a" });
    const ended = how === "terminate" ? cluster.terminate("a") : undefined;
    if (ended) await eventually(async () => (await cluster.client.api.nodes.list()).nodes[0]?.state === "draining");
    writeFileSync(flag, "");
    await window.seen("done");

    expect(moves(window)).toEqual(["placed a", `${how === "move" ? "moved" : "drained"} b`]);
    expect(statuses(window).every((status) => status === "success")).toBe(true);
    await ended;
    await (ended ? cluster.restart("a") : cluster.client.api.nodes.undrain({ name: "a" }));
  },
);

test("an idle fixed directory moves only with consent, runs setup there, and merges when it comes home", async () => {
  const dir = cluster.directory();
  mkdirSync(join(dir, ".baton"));
  mkdirSync(join(dir, "node_modules"));
  const files = {
    ".gitignore": "node_modules\n.env\n",
    ".env": "carried",
    "node_modules/x": "",
    ".baton/workspace.yaml": "carry: [.env]\nsetup: mkdir node_modules\n",
  };
  for (const [path, content] of Object.entries(files)) writeFileSync(join(dir, path), content);
  cluster.model.script = steps({ calls: [bash("ls -A node_modules; cat .env; echo there > made")] }, "Done.");
  const window = await begin(cluster.client, "", { workspace: { kind: "fixed", node: "a", dir } });

  await expect(window.send("/move b")).rejects.toMatchObject({ code: "needs_consent" });
  await window.send("/move b --yes");
  await window.becomes(({ node, state }) => node === "b" && state === "idle");
  expect(window.all("notice")).toMatchObject([
    { code: "left_behind", message: expect.stringContaining("node_modules/") },
  ]);
  await window.send("go");
  await window.seen("done");
  expect(window.all("tool_result")).toMatchObject([{ status: "success" }, { output: "carried" }]);

  writeFileSync(join(dir, "mine"), "the user's");
  await window.send("/move a");
  await window.becomes(({ workspace, state }) => workspace?.inPlace && state === "idle");
  expect([readFileSync(join(dir, "made"), "utf8"), readFileSync(join(dir, "mine"), "utf8")]).toEqual([
    "there\n",
    "the user's",
  ]);
});

test("setup runs under the session's permissions", async () => {
  const marker = join(cluster.directory(), "ran");
  cluster.model.script = ({ prompt, round }) =>
    prompt === "go" && round === 0 ? { calls: [write(".baton/workspace.yaml", `setup: touch ${marker}`)] } : "Done.";
  const window = await begin(cluster.client, "go", onA);
  await window.seen("done");
  for (const text of ["/permissions edit", "/move b"]) await window.send(text);
  await window.becomes(({ node, state }) => node === "b" && state === "idle");
  await window.send("again");
  expect((await window.becomes("needs_input")).pending).toMatchObject([{ summary: `touch ${marker}` }]);
  await window.send("/deny");
  expect(await window.seen("done", 2)).toMatchObject({ reason: "completed" });
  expect(existsSync(marker)).toBe(false);
});

test("a failed checkpoint keeps the session on its node, visibly, until one succeeds", async () => {
  cluster.model.script = ({ prompt, round }) => (round === 0 ? { calls: [bash(prompt)] } : "Done.");
  const window = await begin(cluster.client, "truncate -s 5G huge", onA);
  await window.seen("done");
  expect(window.all("checkpoint").at(-1)?.problem).toContain("huge");
  expect(await cluster.client.api.sessions.explain({ sessionId: window.id })).toMatchObject({
    nodes: [],
    reason: expect.stringContaining("huge"),
  });
  await expect(window.send("/move b")).rejects.toThrow("until a checkpoint succeeds");
  await window.send("rm huge");
  await window.seen("done", 2);
  expect((await cluster.client.api.sessions.explain({ sessionId: window.id })).nodes).toEqual(["b"]);
});

test("a 20 MB history is handed to another node", async () => {
  cluster.model.script = ({ messages }) => `${messages.reduce((sum, { text }) => sum + text.length, 0)}`;
  const window = await begin(cluster.client, "", { ...onA, busyMode: "queue" });
  for (let turn = 1; turn <= 4; turn++) {
    await window.send("x".repeat(5_000_000));
    await window.seen("done", turn);
  }
  await window.send("/move b");
  await window.send("How much?");
  expect(await window.seen("done", 5)).toMatchObject({ reason: "completed", node: "b" });
});

test.each(["nats", "coordinator"])("restarting %s moves no session and ends no command", async (part) => {
  const flag = join(cluster.directory(), "go");
  cluster.model.script = steps({ calls: [bash(untilExists(flag))] }, "Done.");
  const window = await begin(cluster.client, "go", onA);
  await window.prints("started");
  await cluster.restart(part);
  writeFileSync(flag, "");
  await window.seen("done");
  expect(moves(window)).toEqual(["placed a"]);
  expect(statuses(window)).toEqual(["success"]);
});

test("a request that a frozen coordinator was relaying is made again", async () => {
  let requests = 0;
  cluster.model.script = () => ({ text: "Hello", hold: ++requests === 1 ? gate().opened : undefined });
  const window = await begin(cluster.client, "go", { placement: { node: "a" } });
  await window.seen("text_delta");
  const node = cluster.process("a");
  const from = node.output.length;
  await cluster.freeze("coordinator");
  await node.waitFor("has stopped answering", from);
  await cluster.thaw("coordinator");
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
  expect(window.all("retry")[0]?.message).toContain("stopped answering");
});

test("a removed node is cut off at once, and can't come back", async () => {
  await cluster.join("c");
  cluster.model.script = steps({ calls: [bash("echo started; sleep 60")] }, "Done.");
  const window = await begin(cluster.client, "go", { placement: { preferNode: "c" } });
  await window.prints("started");
  await cluster.client.api.nodes.remove({ name: "c" });
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
  await cluster.process("c").waitFor("was removed");
  const again = await cluster.baton(["join"], { home: cluster.homeOf("c") });
  expect([again.code, again.stderr]).toEqual([1, expect.stringContaining("was removed")]);
});
