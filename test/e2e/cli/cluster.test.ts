import { execFileSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { parseArchive, version } from "@baton/protocol";
import { afterAll, beforeAll, expect, test } from "vitest";
import { enrol } from "../../../services/executor/src/node/enrolment.ts";
import { batonPath } from "../../support/baton.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { bash, gate, runTurn } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: ["--label", "gpu=1"], b: [] } });
});
afterAll(() => cluster.stop());

const json = async (...args: string[]) => JSON.parse((await cluster.baton([...args, "--json"])).stdout);
const out = async (...args: string[]) => (await cluster.baton(args)).stdout;

test("doctor checks a node's home with the node's own credential", async () => {
  const { code, stdout } = await cluster.baton(["doctor"], { home: cluster.homeOf("a") });
  expect(stdout).toMatch(new RegExp(`✓ Cluster +Baton ${version}.*\n✓ Model +scripted/test\n[^]*✓ Clock`));
  expect(code).toBe(0);
  expect(await cluster.baton(["doctor"], { home: cluster.homeOf("new") })).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("✗ Cluster   This home has joined none."),
  });
});

test("status, node list and model list describe the cluster", async () => {
  expect(await cluster.baton(["status"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/✓ Nodes +2 of 2 online/),
  });
  const kind = process.platform === "darwin" ? "local" : "server";
  expect(await json("node", "list")).toMatchObject([
    { name: "a", kind, state: "online", labels: { gpu: "1" }, slots: 16, running: 0, version },
    { name: "b" },
  ]);
  expect(await out("node", "show", "a")).toMatch(/State +online\nRunning +0 of 16 slots\nLabels +gpu=1/);
  expect(await out("model", "list")).toMatch(/scripted\/test \(default\) +- +a, b/);
  const nowhere = await cluster.baton(["status"], { home: cluster.homeOf("new") });
  expect(nowhere).toMatchObject({ code: 1, stderr: expect.stringContaining("baton up") });
});

test("a session is organised, exported, counted and deleted", async () => {
  cluster.model.script = steps({ calls: [bash("echo '```'")] }, "The end.");
  const id = (await runTurn(cluster.client, "hello", { placement: { node: "a" } }))[0]?.sessionId ?? "";
  await Promise.all([
    out("session", "rename", id, "Ünï", "你好"),
    out("session", "pin", id),
    out("session", "folder", id, "work"),
  ]);
  expect(await out("session", "list", "--search", "ünï")).toMatch(/idle +☁ server +a +.+★ \[work\] Ünï 你好\n$/);
  expect(await out("session", "show", id)).toMatch(/Failover +none: it was asked to run on a alone/);
  expect(parseArchive(await out("session", "export", id), "the export").records.at(-1)).toMatchObject({ type: "done" });
  expect(await out("session", "export", id, "--markdown")).toMatch(
    /^# Ünï 你好\n.*> hello.*````\n```\n````\n\nThe end\.\n$/s,
  );
  expect(await json("usage", "--by", "node", "--session", id)).toMatchObject([
    { node: "a", usage: { inputTokens: 200, outputTokens: 20 } },
  ]);

  expect((await cluster.baton(["session", "delete", id])).code).toBe(2);
  expect((await cluster.baton(["session", "delete", id, "--yes"])).code).toBe(0);
  expect(await json("session", "list", "--folder", "work")).toEqual([]);
});

test("a session's JSON has its documented fields, and a list can be narrowed by origin", async () => {
  const { id } = await cluster.client.create({
    title: "Phone",
    platform: "telegram",
    placement: { labels: { no: "node" } },
  });
  await cluster.client.act(id, { $case: "update", value: { pinned: true } });
  await cluster.client.create({ title: "Other" });
  await cluster.client.send(id, "first");
  const sendOnce = () => out("send", id, "/queue second", "--key", "once");
  const [first, second] = await Promise.all([sendOnce(), sendOnce(), out("session", "unpin", id)]);
  expect(second).toBe(first);
  const [shown, listed] = await Promise.all([
    json("session", "show", id),
    json("session", "list", "--origin", "platform"),
  ]);
  const expected = {
    ...{ id, title: "Phone", origin: "platform", platform: "telegram", node: "", pinned: false, folder: "" },
    ...{ state: "waiting", waitingReason: "2 nodes: 2 lack label no=node", busyMode: "interrupt", queueHeld: false },
    queue: ["first", "second"].map((text) => ({ id: expect.any(String), text })),
    usage: { inputTokens: 0, outputTokens: 0 },
  };
  expect([shown, listed]).toMatchObject([expected, [expected]]);
});

test("a home with no node works in scratch, a turn cut short exits with 1, and an earlier turn can be traced", async () => {
  cluster.model.script = ({ prompt, wire }) => ({ calls: [bash(`echo ${prompt} ${wire}`)] });
  const flags = ["--permissions", "full", "--max-rounds", "1", "--model", "scripted-anthropic/test"];
  const { code, stdout } = await cluster.baton(["run", "--json", ...flags, "one"]);
  const { sessionId, reason } = JSON.parse(stdout.trim().split("\n").at(-1) ?? "");
  expect([code, reason]).toEqual([1, "max_rounds"]);
  expect((await cluster.client.api.sessions.get({ sessionId })).workspace?.kind).toBe("scratch");
  await runTurn(cluster.client, "two", { resumeSessionId: sessionId });
  expect(await out("trace", sessionId, "--turn", "1")).toMatch(/^Turn 1 of 2 .*echo one anthropic/s);
});

test("an invite admits as many nodes as it says, until it expires", async () => {
  const invite = async (...flags: string[]) => (await out("node", "invite", "--quiet", ...flags)).trim();
  const [brief, twice] = await Promise.all([invite("--ttl", "1s"), invite("--uses", "2")]);
  const expiresByMs = Date.now() + 1000;
  const join = (name: string, token: string) => enrol({ home: cluster.homeOf(name), token, name });
  for (const name of ["one", "two"]) {
    await join(name, twice);
    await cluster.client.api.nodes.remove({ name });
  }
  await expect(join("three", twice)).rejects.toThrow("used up");
  await eventually(() => Date.now() > expiresByMs);
  await expect(join("late", brief)).rejects.toThrow("expired");
});

test("a list in JSON is whole, however many pages it takes", async () => {
  await Promise.all(Array.from({ length: 1010 }, () => cluster.client.create({ folder: "many" })));
  const listed: { id: string }[] = await json("session", "list", "--folder", "many");
  expect(new Set(listed.map(({ id }) => id)).size).toBe(1010);
  expect(await json("session", "list", "--limit", "3")).toHaveLength(3);
  expect((await cluster.baton(["session", "show", "a"])).stderr).toMatch(/Several sessions begin with a: a\w{19}, a/);
});

test("a token logs another home in, until it is revoked", async () => {
  const home = cluster.homeOf("guest");
  const token = (await out("token", "create", "guest", "--role", "viewer")).trim();
  expect((await cluster.baton(["login", token], { home })).stdout).toContain("as a viewer");
  expect((await cluster.baton(["node", "list"], { home })).code).toBe(0);
  expect((await cluster.baton(["node", "drain", "a"], { home })).code).toBe(1);
  expect(await out("token", "list")).toMatch(/guest +viewer/);
  await out("token", "revoke", "guest");
  expect((await cluster.baton(["node", "list"], { home })).code).toBe(1);
  expect(await out("node", "invite")).toMatch(/^baton join baton_\S+\n$/);
  expect(await out("open", "--qr")).toMatch(new RegExp(`^${cluster.url}/\\S+\\n$`));
});

test("a drain says which sessions stay and why, and a removal asks first", async () => {
  const { opened, open } = gate();
  cluster.model.script = () => ({ text: "Held.", hold: opened });
  await out("run", "--detach", "--node", "b", "--cwd", cluster.directory(), "rooted");
  await out("run", "--detach", "--prefer-node", "b", "free");
  const drained = await out("node", "drain", "b");
  open();
  expect(drained).toMatch(/rooted +stays: its directory is fixed on b/);
  expect(drained).toMatch(/free +leaves/);
  expect(await out("node", "undrain", "b")).toBe("b takes turns again.\n");
  expect((await cluster.baton(["node", "remove", "b"])).code).toBe(2);
  await out("node", "remove", "b", "--yes");
  expect(await json("node", "list")).toMatchObject([{ name: "a" }]);
});

test("the demo finishes its task on another node with each agent, and leaves nothing behind", async () => {
  const env = { TMPDIR: cluster.directory() };
  const { code, stdout, stderr } = await cluster.baton(["demo"], { env });
  expect(code, stderr).toBe(0);
  const [own, outside] = stdout.split("An outside agent");
  expect(own).toMatch(/scripted.*laptop │ ● edit_file.*kill -9 laptop.*server-\d │ +3 tests passed/s);
  // The script goes by the calls in the conversation, so the second node's agent must have resumed the first's.
  expect(outside).toMatch(
    /scripted.*(server-\d) │ ● edit_file.*kill -9 \1.*outcome unknown.*Is my edit here.*(?!\1)server-\d │ +3 tests passed/s,
  );
  expect(readdirSync(env.TMPDIR).filter((name) => name.startsWith("baton"))).toEqual([]);
});

test("the help fits a screen, and bash completes what it names", async () => {
  const help = await out("--help");
  expect(help.split("\n").length).toBeLessThanOrEqual(24);
  expect(help.split("\n").filter(({ length }) => length > 80)).toEqual([]);
  const complete = (line: string) => {
    const script = `baton() { "${process.execPath}" "${batonPath}" "$@"; }; eval "$(baton completion bash)"
      COMP_WORDS=(baton ${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _baton; echo "\${COMPREPLY[*]}"`;
    return execFileSync("bash", ["-c", script], { encoding: "utf8" }).trim().split(" ");
  };
  expect(complete("''").filter((name) => !help.includes(` ${name}`))).toEqual([]);
  expect(["sess", "node un", "run --perm", "run --permissions s"].flatMap(complete)).toEqual([
    "session",
    "undrain",
    "--permissions",
    "sandboxed",
  ]);
});
