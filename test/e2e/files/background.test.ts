import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, test } from "vitest";
import { sleeper } from "../../../packages/tools/src/testing.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, gate, untilExists, type Window, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: [], b: [] }, config: { cluster: { lease_seconds: 2 } } });
});
afterEach(() =>
  eventually(async () => (await cluster.client.api.nodes.list()).nodes.every(({ state }) => state === "online")),
);
afterAll(() => cluster.stop());

const onA = { placement: { preferNode: "a" } };
const stored = async ({ id }: Window) => [...(await cluster.client.tree(id, "current")).keys()];

/** A background job that writes `result` when the test says so, and then runs `after`. */
function job(after = "") {
  const dir = cluster.directory();
  const call = bash(`${untilExists(join(dir, "go"))}; echo 1 > result; touch ${dir}/wrote; ${after}`, {
    background: true,
  });
  async function finish() {
    writeFileSync(join(dir, "go"), "");
    await eventually(() => existsSync(join(dir, "wrote")));
  }
  return { call, finish };
}

/** An idle session on `a`, whose job has written a file since the last checkpoint and goes on running. */
async function withUnsavedFile() {
  const { sleep, count } = sleeper();
  const { call, finish } = job(sleep);
  cluster.model.script = steps({ calls: [call] }, "Started.");
  const window = await begin(cluster.client, "go", onA);
  await window.seen("done");
  await finish();
  expect(await window.session()).toMatchObject({ hasBackground: true, checkpointing: false });
  expect(await stored(window)).toEqual([]);
  return { window, count };
}

test("a job that ends after its turn causes a checkpoint", async () => {
  const { call, finish } = job();
  cluster.model.script = steps({ calls: [call] }, "Started.");
  const window = await begin(cluster.client, "go", onA);
  await window.seen("done");
  await finish();
  await window.becomes(({ hasBackground, state }) => !hasBackground && state === "idle");
  expect(await stored(window)).toEqual(["result"]);
  const { stdout } = await cluster.baton(["session", "export", window.id, "--markdown"]);
  expect(stdout).toMatch(/\(went to the background\).*Finished in the background: .*\(Exit code 0\)/s);
  expect((await cluster.baton(["send", window.id, "/checkpoint"])).stdout).toBe("The stored files are up to date.\n");
});

test("so does one that ends while the turn waits for a person", async () => {
  const { call, finish } = job();
  const ask = { name: "ask_user", input: { questions: [{ text: "Go on?" }] } };
  cluster.model.script = steps({ calls: [call] }, { calls: [ask] }, "Done.");
  const window = await begin(cluster.client, "go", onA);
  expect(await window.becomes("needs_input")).toMatchObject({ hasBackground: true });
  await finish();
  expect(await window.becomes(({ hasBackground }) => !hasBackground)).toMatchObject({ state: "needs_input" });
  expect(await stored(window)).toEqual(["result"]);
});

test.each([
  ["the last reply", { text: "Done." }, ["result"]],
  ["a reply that writes one other file", { calls: [write("other", "")] }, ["other", "result"]],
])("so does one that ends during %s", async (_, reply, paths) => {
  const [{ call, finish }, held] = [job(), gate()];
  cluster.model.script = steps({ calls: [call] }, { ...reply, hold: held.opened }, "Done.");
  const window = await begin(cluster.client, "go", onA);
  await window.seen("tool_result");
  await finish();
  held.open();
  await window.seen("done");
  await window.becomes(({ hasBackground }) => !hasBackground);
  expect((await stored(window)).sort()).toEqual(paths);
});

test("a subagent's job counts as its parent's", async () => {
  const { call, finish } = job();
  const spawn = { name: "spawn_subagent", input: { prompt: "child" } };
  cluster.model.script = ({ prompt, round }) => (round > 0 ? "Done." : { calls: [prompt === "child" ? call : spawn] });
  const window = await begin(cluster.client, "go", onA);
  await window.seen("done");
  expect(await window.session()).toMatchObject({ hasBackground: true });
  await finish();
  await window.becomes(({ hasBackground }) => !hasBackground);
  expect(await stored(window)).toEqual(["result"]);
});

test("a checkpoint on request stores what a running job wrote, and a node that is away is not waited for", async () => {
  const { window, count } = await withUnsavedFile();
  expect(await cluster.client.checkpoint(window.id)).toMatchObject({ taken: true, session: { hasBackground: true } });
  expect(await stored(window)).toEqual(["result"]);
  await eventually(() => count() === 1);

  await window.becomes("idle");
  await cluster.freeze("a");
  const unreached = { taken: false, session: { hasBackground: true, node: "a", state: "idle" } };
  expect(await cluster.client.checkpoint(window.id)).toMatchObject(unreached);
  expect(await cluster.client.checkpoint(window.id)).toMatchObject({
    ...unreached,
    message: expect.stringMatching(/a is away/),
  });
  await cluster.thaw("a");
  await cluster.client.api.sessions.delete({ sessionId: window.id });
});

test.each<[string, () => Promise<unknown>, () => Promise<unknown>]>([
  ["draining", () => cluster.baton(["node", "drain", "a"]), () => cluster.client.api.nodes.undrain({ name: "a" })],
  ["stopping", () => cluster.terminate("a"), () => cluster.restart("a")],
  ["killing and restarting", () => cluster.kill("a").then(() => cluster.restart("a")), async () => {}],
])("%s a node ends an idle session's job, and stores what it wrote", async (_, takeAway, bringBack) => {
  const { window, count } = await withUnsavedFile();
  await takeAway();
  await window.becomes(({ hasBackground, state }) => !hasBackground && state === "idle");
  expect(await stored(window)).toEqual(["result"]);
  await eventually(() => count() === 0);
  expect(await cluster.client.checkpoint(window.id)).toMatchObject({ taken: false, session: { node: "a" } });
  await bringBack();
});

/** An agent that starts a job with `wake`, and another without, and then answers. */
async function asleep(settings = {}) {
  const dir = cluster.directory();
  const calls = [
    bash(`${untilExists(join(dir, "go"))}; touch built; exit 3`, { wake: true }),
    bash("true", { background: true }),
  ];
  cluster.model.script = ({ prompt, round }) => (prompt === "go" && round === 0 ? { calls } : "Noted.");
  const window = await begin(cluster.client, "go", { ...onA, settings });
  await eventually(() => window.all("notice").some(({ code }) => code === "asleep"));
  const lastTold = () => cluster.model.requests.at(-1)?.messages.at(-1)?.text;
  return { window, lastTold, finish: () => writeFileSync(join(dir, "go"), "") };
}

test("an agent is woken only by the job that it asked for, and its check comes after", async () => {
  const { window, lastTold, finish } = await asleep({ check: "test -e built" });
  await window.seen("background_ended");
  await window.send("How is it going?");
  await eventually(() => window.all("notice").filter(({ code }) => code === "asleep").length === 2);
  expect([window.all("assistant_message").length, window.all("done")]).toEqual([3, []]);
  finish();
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
  expect(lastTold()).toMatch(/has ended.*started\nfinished\n\[Exit code 3\.\]/s);
  expect([window.all("assistant_message").length, window.all("checked")]).toMatchObject([4, [{ passed: true }]]);
});

test("a stop ends the wait, and a job that is lost with its node wakes the agent on the next", async () => {
  const stopped = await asleep();
  await stopped.window.send("/stop");
  expect(await stopped.window.seen("done")).toMatchObject({ reason: "stopped" });
  await stopped.window.send("Anything else?");
  expect(await stopped.window.seen("done", 2)).toMatchObject({ reason: "completed" });

  const { window, lastTold } = await asleep();
  await cluster.kill("a");
  expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "b" });
  expect(lastTold()).toContain("was lost");
  await cluster.restart("a");
});
