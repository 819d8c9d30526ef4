import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { bash, begin, collect, gate, untilExists, type Window, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: [] } });
});
afterAll(() => cluster.stop());

/** A session whose first reply is held half way. Later prompts are echoed. */
async function busy() {
  const held = gate();
  cluster.model.script = ({ prompt }) =>
    prompt === "first" ? { text: "Working on it", hold: held.opened } : `re: ${prompt}`;
  const window = await begin(cluster.client, "first");
  await eventually(
    () =>
      window
        .all("text_delta")
        .map(({ text }) => text)
        .join("") === "Working on it",
  );
  return { window, finish: held.open };
}

const said = (window: Window) => window.all("user_message").map(({ text, turn }) => `${turn}:${text}`);
const queue = async (window: Window) => (await window.session()).queue.map(({ text }) => text);

test("queued prompts can be edited, moved and removed, and then run in order, a turn each", async () => {
  const { window, finish } = await busy();
  for (const text of ["/queue rulează și testele de integrare", "/q two", "/QUEUE three", "/queue add clear"])
    await window.send(text);
  await window.send("/queue edit 1 rulează doar testele de integrare pentru auth");
  await window.send("/queue move 4 1");
  await window.send("/queue rm 3");
  expect((await window.send("/queue list")).message).toBe(
    "1. clear\n2. rulează doar testele de integrare pentru auth\n3. three",
  );
  finish();
  await window.seen("done", 4);
  expect(said(window)).toEqual(["1:first", "2:clear", "3:rulează doar testele de integrare pentru auth", "4:three"]);
});

test("slips in queue commands say what would be right and change nothing", async () => {
  const { window, finish } = await busy();
  await window.send("/queue one");
  expect((await window.send("/queue rm")).message).toBe("Usage: /queue rm N");
  expect((await window.send("/queue edit 1 one")).message).toContain("one");
  await expect(window.send("/queue move 1 9")).rejects.toThrow("the queue holds 1 prompt");
  await expect(window.send("/qeue two")).rejects.toThrow("Did you mean /queue?");
  await window.send("/queue rm 2 old files");
  expect(await queue(window)).toEqual(["one", "rm 2 old files"]);
  await window.send("/queue clear");
  finish();
  await window.becomes("idle");
});

test("two windows that remove the same item remove only that one", async () => {
  const { window, finish } = await busy();
  const { itemId } = await window.send("/queue one");
  await window.send("/queue two");
  const remove = () => cluster.client.act(window.id, { $case: "queueRemove", value: { itemId } });
  const outcomes = await Promise.allSettled([remove(), remove()]);
  expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected"]);
  expect(await queue(window)).toEqual(["two"]);
  finish();
  await window.becomes("idle");
});

test("a steer during the last reply is answered next, once, ahead of the queue", async () => {
  const { window, finish } = await busy();
  await window.send("/queue later");
  await window.send("/steer sooner");
  finish();
  await window.seen("done", 2);
  expect(said(window)).toEqual(["1:first", "1:sooner", "2:later"]);
  expect(window.all("assistant_message").map(({ text }) => text)).toEqual(["Working on it", "re: sooner", "re: later"]);
});

test("steers that race with the end of their turn are each answered once", async () => {
  cluster.model.script = ({ prompt }) => `re: ${prompt}`;
  const window = await begin(cluster.client, "");
  const texts = Array.from({ length: 40 }, (_, index) => `s${index}`);
  for (const text of texts) await window.send(`/steer ${text}`);
  await window.becomes("idle");
  expect(window.all("user_message").map(({ text }) => text)).toEqual(texts);
  expect(window.all("assistant_message").at(-1)?.text).toBe("re: s39");
});

test("a steer reaches the model after the round's calls", async () => {
  const flag = join(cluster.directory(), "go");
  cluster.model.script = ({ prompt }) =>
    prompt === "first" ? { calls: [bash(untilExists(flag)), write("x", "1")] } : "ok";
  const window = await begin(cluster.client, "first", { busyMode: "steer" });
  await window.prints("started");
  await window.send("use tabs");
  writeFileSync(flag, "");
  await window.becomes("idle");
  const order = window.records.flatMap((record) => (/user_message|tool_result/.test(record.type) ? [record.type] : []));
  expect(order).toEqual(["user_message", "tool_result", "tool_result", "user_message"]);
  expect(window.all("done")).toHaveLength(1);
});

test("an interrupt aborts the model's request and keeps its text so far", async () => {
  const { window } = await busy();
  const request = cluster.model.requests.at(-1);
  await window.send("no, this");
  await window.seen("done");
  await eventually(() => request?.signal.aborted);
  expect(said(window)).toEqual(["1:first", "1:no, this"]);
  expect(window.all("assistant_message")).toMatchObject([
    { text: "Working on it", finishReason: "interrupted" },
    { text: "re: no, this" },
  ]);
});

test("an interrupt sends a running command to the background and cancels the calls after it", async () => {
  const dir = cluster.directory();
  const calls = [bash(`${untilExists("go")}; touch survived`), write("never", "")];
  cluster.model.script = ({ prompt }) => (prompt === "first" ? { calls } : "ok");
  const window = await begin(cluster.client, "first", { workspace: { kind: "fixed", node: "a", dir } });
  await window.prints("started");
  await window.send("wait");
  await window.seen("done");
  expect(window.all("tool_result")).toMatchObject([
    { output: expect.stringContaining("process") },
    { status: "cancelled" },
  ]);
  writeFileSync(join(dir, "go"), "");
  await eventually(() => existsSync(join(dir, "survived")));
  expect(existsSync(join(dir, "never"))).toBe(false);
});

test("a stop ends the command and holds the queue; a new message still runs", async () => {
  cluster.model.script = ({ prompt }) => (prompt === "first" ? { calls: [bash("echo started; sleep 60")] } : "ok");
  const window = await begin(cluster.client, "first");
  await window.prints("started");
  await window.send("/queue held");
  await window.send("/steer too late");
  await window.send("/stop");
  expect(await window.becomes("idle")).toMatchObject({ queueHeld: true, lastDone: "stopped" });
  expect(window.all("tool_result")).toMatchObject([{ status: "cancelled" }]);
  expect(await queue(window)).toEqual(["too late", "held"]);

  await window.send("plain");
  await window.seen("done", 2);
  expect(await window.becomes("idle")).toMatchObject({ queueHeld: true });
  await window.send("/queue resume");
  await window.seen("done", 4);
  expect(said(window)).toEqual(["1:first", "2:plain", "3:too late", "4:held"]);
});

test("a stop for a turn that has ended leaves the next one alone", async () => {
  const { window, finish } = await busy();
  const receipt = await cluster.client.act(window.id, { $case: "stop", value: { turn: 7 } });
  expect(receipt.message).toBe("That turn has already ended.");
  finish();
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
});

test("a failed turn holds the queue", async () => {
  const held = gate();
  cluster.model.script = () => held.opened.then(() => ({ status: 401 }));
  const window = await begin(cluster.client, "first");
  await window.send("/queue next");
  held.open();
  expect(await window.becomes("idle")).toMatchObject({
    queueHeld: true,
    lastDone: "failed",
    queue: [{ text: "next" }],
  });
});

test("/busy shows and changes what a plain message does, for every window", async () => {
  const { window, finish } = await busy();
  expect((await window.send("/busy")).message).toContain("interrupt");
  await window.send("/busy Queue");
  expect((await window.send("/busy status")).message).toContain("Busy mode is queue");
  await eventually(() => window.all("session_updated").at(-1)?.session?.busyMode === "queue");
  expect((await window.send("/etc/hosts is wrong")).message).toBe("Queued at position 1.");
  finish();
  await window.seen("done", 2);
});

test("a run whose prompt is removed from the queue says so", async () => {
  const { window, finish } = await busy();
  const run = collect(cluster.client.run({ text: "second", session: { resumeSessionId: window.id } }));
  const refused = expect(run).rejects.toThrow("removed from the queue");
  await window.becomes((session) => session.queue.length === 1);
  await window.send("/queue clear");
  await refused;
  finish();
  await window.becomes("idle");
});

test("a full queue refuses aloud and drops nothing", async () => {
  const { window, finish } = await busy();
  window.close();
  await Promise.all(Array.from({ length: 1000 }, (_, index) => window.send(`/queue ${index}`)));
  await expect(window.send("/queue one more")).rejects.toThrow("The queue is full");
  expect(new Set(await queue(window)).size).toBe(1000);
  await window.send("/queue clear");
  finish();
});

test("the queue, the mode and keys outlive kill -9 of the whole stack", async () => {
  const { window } = await busy();
  const receipt = await window.send("/queue later", "key-1");
  await window.send("/busy steer");
  await Promise.all([cluster.kill("a"), cluster.kill("coordinator")]);
  cluster.model.script = ({ prompt }) => `re: ${prompt}`;
  await cluster.restart("coordinator");
  await window.send("/queue while away");
  await cluster.restart("a");
  await window.seen("done", 3);
  expect(await window.send("/queue later", "key-1")).toEqual(receipt);
  expect(await window.becomes("idle")).toMatchObject({ busyMode: "steer" });
  expect(said(window)).toEqual(["1:first", "2:later", "3:while away"]);
});
