import { readdirSync } from "node:fs";
import { parseArchive } from "@baton/protocol";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../support/cluster.ts";
import { steps } from "../support/model.ts";
import { bash, gate, runTurn } from "../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: ["--label", "gpu=1"], b: [] } });
});
afterAll(() => cluster.stop());

const json = async (...args: string[]) => JSON.parse((await cluster.baton([...args, "--json"])).stdout);
const out = async (...args: string[]) => (await cluster.baton(args)).stdout;

test("status, node list and model list describe the cluster", async () => {
  expect(await cluster.baton(["status"])).toMatchObject({
    code: 0,
    stdout: expect.stringMatching(/✓ Nodes +2 of 2 online/),
  });
  expect(await json("node", "list")).toMatchObject([
    { name: "a", state: "online", labels: { gpu: "1" }, slots: 16, running: 0 },
    { name: "b" },
  ]);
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

test("a list in JSON is whole, however many pages it takes", async () => {
  await Promise.all(Array.from({ length: 1010 }, () => cluster.client.create({ folder: "many" })));
  const listed: { id: string }[] = await json("session", "list", "--folder", "many");
  expect(new Set(listed.map(({ id }) => id)).size).toBe(1010);
  expect(await json("session", "list", "--limit", "3")).toHaveLength(3);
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

test("the demo finishes its task on another node, and leaves nothing behind", async () => {
  const env = { TMPDIR: cluster.directory() };
  const { code, stdout, stderr } = await cluster.baton(["demo"], { env });
  expect(code, stderr).toBe(0);
  expect(stdout).toMatch(/scripted.*laptop │ ● edit_file.*kill -9 laptop.*server-\d │ +3 tests passed/s);
  expect(readdirSync(env.TMPDIR).filter((name) => name.startsWith("baton"))).toEqual([]);
});
