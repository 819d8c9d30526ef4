import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createRequire } from "node:module";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { probeSandbox } from "../../../packages/tools/src/isolation/bubblewrap.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { startOAuthMcp } from "../../support/servers/oauth-mcp.ts";
import { bash, begin, collect, gate, isRunning, ofType, read, runTurn, write } from "../../support/sessions.ts";

const referenceServer = createRequire(import.meta.url).resolve("@modelcontextprotocol/server-everything/dist/index.js");
/** The shell stays between the node and the server, as `npx` does. */
const slow = {
  command: "sh",
  args: ["-c", '"$@"; true', "sh", process.execPath, join(import.meta.dirname, "../../support/mcp-server.js")],
};
const webFetch = { allow_hosts: ["127.0.0.1"] };
const onA = { placement: { preferNode: "a" } };

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({
    nodes: { b: [] },
    config: {
      agent: { max_rounds: 7, permissions: "edit", allow: ["bash(echo free*)"] },
      display: { busy_input_mode: "queue" },
      web_fetch: webFetch,
      mcp_servers: { ref: { command: "no-such-mcp-server" }, slow },
    },
  });
  // Only this node can start the reference server.
  await cluster.join("a");
  await cluster.terminate("a");
  const ref = { command: process.execPath, args: [referenceServer, "stdio"] };
  writeFileSync(
    join(cluster.homeOf("a"), "config.yaml"),
    JSON.stringify({ mcp_servers: { ref, slow }, web_fetch: webFetch }),
  );
  await cluster.restart("a");
  await eventually(async () =>
    (await cluster.client.api.nodes.list({})).nodes.every(({ state }) => state === "online"),
  );
});
afterAll(() => cluster.stop());

async function serve(listener: RequestListener) {
  const site = createServer(listener).listen(0, "127.0.0.1");
  onTestFinished(() => site.close().closeAllConnections());
  await once(site, "listening");
  return `http://127.0.0.1:${(site.address() as AddressInfo).port}/`;
}

test("the agent's level, rules and rounds in config.yaml hold for a new session", async () => {
  cluster.model.script = steps({ calls: [write("x", "1"), bash("echo free"), bash("echo other")] });
  const events = await collect(cluster.client.run({ text: "go", unattended: true }));
  const round = ["success", "success", "denied"];
  expect(ofType(events, "tool_result").map(({ status }) => status)).toEqual(Array(7).fill(round).flat());
  expect(events.at(-1)).toMatchObject({ reason: "max_rounds" });
});

test("display.busy_input_mode decides what a plain message does in a new session", async () => {
  const held = gate();
  cluster.model.script = () => ({ text: "ok", hold: held.opened });
  const window = await begin(cluster.client, "one");
  await window.seen("text_delta");
  await window.send("two");
  expect(await window.session()).toMatchObject({ busyMode: "queue", queue: [{ text: "two" }] });
  held.open();
  await window.seen("done", 2);
  expect(window.all("done")).toMatchObject([{ reason: "completed" }, { reason: "completed" }]);
});

test("a skill is listed and read on demand, a page arrives as Markdown, and an image as an image", async () => {
  const url = await serve((_, response) =>
    response.setHeader("content-type", "text/html").end("<p>Some <b>news</b></p>"),
  );
  const dir = cluster.directory();
  mkdirSync(join(dir, "skills/ship"), { recursive: true });
  writeFileSync(join(dir, "skills/ship/SKILL.md"), "---\ndescription: How to release\n---\nTag it first.");
  const pixel = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
  writeFileSync(join(dir, "dot.png"), pixel, "base64");
  const calls = [read("skills/ship/SKILL.md"), { name: "web_fetch", input: { url } }, read("dot.png")];
  cluster.model.script = steps({ calls }, "ok");

  const from = cluster.model.requests.length;
  const events = await runTurn(cluster.client, "go", { workspace: { kind: "fixed", node: "b", dir } });
  const [first, second] = cluster.model.requests.slice(from).map(({ body }) => JSON.stringify(body));
  expect(ofType(events, "tool_result").map(({ status }) => status)).toEqual(["success", "success", "success"]);
  expect(first).toContain("How to release");
  expect(first).not.toContain("Tag it first.");
  for (const text of ["Tag it first.", "Some **news**", `data:image/png;base64,${pixel}`])
    expect(second).toContain(text);
});

test("a stop lets a fetch finish, and cancels the calls after it", async () => {
  const [asked, answer] = [gate(), gate()];
  const url = await serve((_, response) => {
    asked.open();
    void answer.opened.then(() => response.end("the page"));
  });
  // Both sessions hear of their stops by one link, in order, so the end of the second shows that the first has heard.
  const onB = { placement: { node: "b" } };
  cluster.model.script = ({ prompt }) =>
    prompt === "go"
      ? { calls: [{ name: "web_fetch", input: { url } }, write("x", "1")] }
      : { text: "Hm", hold: gate().opened };
  const [window, other] = [await begin(cluster.client, "go", onB), await begin(cluster.client, "other", onB)];
  await Promise.all([asked.opened, other.seen("text_delta")]);
  await window.send("/stop");
  await other.send("/stop");
  await other.seen("done");
  answer.open();
  expect(await window.seen("done")).toMatchObject({ reason: "stopped" });
  expect(window.all("tool_result")).toMatchObject([
    { status: "success", output: expect.stringContaining("the page") },
    { status: "cancelled" },
  ]);
});

test("a fetch that loses its node is made again elsewhere", async () => {
  let fetches = 0;
  const url = await serve((_, response) => ++fetches > 1 && response.end("the page"));
  cluster.model.script = steps({ calls: [{ name: "web_fetch", input: { url } }, write("x", "1")] }, "ok");
  const window = await begin(cluster.client, "go", onA);
  await window.seen("tool_use_start", 2);
  await eventually(() => fetches === 1);
  await cluster.kill("a");
  onTestFinished(() => cluster.restart("a"));
  await window.seen("done");
  expect(window.all("tool_result")).toMatchObject([
    { status: "success", node: "b", output: expect.stringContaining("the page") },
    { status: "success" },
  ]);
  expect(fetches).toBe(2);
});

test("an MCP call that loses its node is not made again, and its server ends with the node", async () => {
  const marks = join(cluster.directory(), "marks");
  const pids = () => readFileSync(marks, "utf8").match(/\d+/g)?.map(Number) ?? [];
  cluster.model.script = steps({ calls: [{ name: "mcp__slow__work", input: { marks } }, write("x", "1")] }, "ok");
  const window = await begin(cluster.client, "go", onA);
  const pid = await eventually(() => pids()[0]);
  await cluster.kill("a");
  onTestFinished(() => cluster.restart("a"));
  expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "b" });
  expect(cluster.model.requests.at(-1)?.tools).toContain("mcp__slow__work");
  expect(window.all("tool_result")).toMatchObject([{ status: "unknown" }, { status: "cancelled" }]);
  expect(pids()).toEqual([pid]);
  await eventually(() => !isRunning(pid), 10_000);
});

test("after a failover in mid-compaction, the summary is made again and stored once", async () => {
  const held = gate();
  let summaries = 0;
  cluster.model.script = ({ tools }) => {
    if (tools.length > 0) return "ok";
    return ++summaries === 1 ? { text: "Half", hold: held.opened } : "Short.";
  };
  const window = await begin(cluster.client, "a long story", { placement: { preferNode: "b" } });
  await window.seen("done");
  await window.send("/compact");
  await eventually(() => summaries === 1);
  await cluster.kill("b");
  await cluster.restart("b");
  held.open();
  await eventually(() => window.all("compacted").length > 0, 10_000);
  await window.send("next");
  await window.seen("done", 2);
  expect(window.all("compacted")).toHaveLength(1);
  expect(cluster.model.requests.at(-1)?.messages[0]?.text).toContain("Short.");
});

test("an MCP server and a background command that a failover left behind are reported, and the turn goes on", async () => {
  const held = gate();
  const echo = { name: "mcp__ref__echo", input: { message: "hi" } };
  const list = { name: "process", input: {} };
  cluster.model.script = steps(
    { calls: [echo, bash("sleep 60", { background: true }), list] },
    { text: "Half", hold: held.opened, calls: [echo, list, write("x", "1")] },
    "ok",
  );
  const window = await begin(cluster.client, "go", onA);
  await window.seen("text_delta");
  await cluster.kill("a");
  held.open();
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
  expect(window.all("tool_result")).toMatchObject([
    { status: "success", output: "Echo: hi" },
    { status: "success" },
    { output: expect.stringContaining("(still running): sleep 60") },
    { status: "error" },
    { output: "There are no background commands." },
    { status: "success" },
  ]);
  expect(JSON.stringify(window.all("notice"))).toContain("ref");
});

test.runIf(await probeSandbox())("a sandboxed command runs unasked, and writes only in its workspace", async () => {
  const [dir, outside] = [cluster.directory(), cluster.directory()];
  const calls = [bash("echo in > here"), bash(`echo out > "${outside}/there"`)];
  cluster.model.script = steps({ calls }, "ok");
  const events = await runTurn(cluster.client, "go", {
    workspace: { kind: "fixed", node: "b", dir },
    settings: { permissions: "sandboxed" },
  });
  expect(ofType(events, "tool_result").map(({ status }) => status)).toEqual(["success", "error"]);
  expect([readdirSync(dir), readdirSync(outside)]).toEqual([["here"], []]);
});

test("with no model configured, the first prompt says what to set", async () => {
  const bare = await startCluster({ nodes: { a: [] }, config: { model: undefined } });
  onTestFinished(() => bare.stop());
  expect(await bare.baton(["run", "--scratch", "Hello"])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Set ANTHROPIC_API_KEY or OPENAI_API_KEY"),
  });
});

test("`baton mcp login` lets a running node use a server, and `logout` ends that", async () => {
  const server = await startOAuthMcp();
  onTestFinished(server.close);
  cluster.options.config = { mcp_servers: { wiki: { url: server.url } } };
  await cluster.join("c");
  cluster.model.script = steps({ calls: [{ name: "mcp__wiki__whoami", input: {} }] }, ({ results }) => `${results}`);
  const run = () => cluster.baton(["run", "--scratch", "--node", "c", "--permissions", "full", "Who am I?"]);
  const mcp = (...args: string[]) => cluster.spawn(["mcp", ...args], { home: cluster.homeOf("c") });
  expect((await run()).stderr).toContain("baton mcp login wiki");
  expect(await mcp("login", "wikki").result).toMatchObject({ code: 2, stderr: expect.stringContaining("It has wiki") });

  const login = mcp("login", "wiki");
  await login.waitFor("Paste");
  expect(await (await fetch(await eventually(() => login.stdout.trim()))).text()).toContain("close this page");
  expect((await login.result).code).toBe(0);
  expect((await run()).stdout).toBe("a member\n");

  expect((await mcp("logout", "wiki").result).code).toBe(0);
  expect((await run()).stdout).toContain("baton mcp login wiki");
});
