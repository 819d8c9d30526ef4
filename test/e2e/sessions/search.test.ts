import { connect } from "@baton/client";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { bash, begin, runTurn } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ embedded: true });
});
afterAll(() => cluster.stop());

const found = async (search: string) =>
  (await cluster.client.api.sessions.list({ search })).sessions.map(({ title, match }) => [title, match?.text]);

async function say(sessionId: string, prompt: string, reply: string) {
  cluster.model.script = () => reply;
  await runTurn(cluster.client, prompt, { resumeSessionId: sessionId });
}

test("prompts, replies, calls and titles are found at once, by words in any order and from any turn", async () => {
  cluster.model.script = steps(
    { calls: [bash("echo $((6*7))walrus")] },
    "Gata.\nMigrația bazei a reușit. 数据库迁移完成了",
  );
  const [{ sessionId } = { sessionId: "" }] = await runTurn(cluster.client, "Upgrade the server", { title: "Monday" });
  await say(sessionId, "And the zebra?", "Fed.");

  const line = "Migrația bazei a reușit. 数据库迁移完成了";
  expect(await found("REUSIT migratia")).toEqual([["Monday", line]]);
  expect(await found("完成 数据库")).toEqual([["Monday", line]]);
  expect(await found("42walrus")).toEqual([["Monday", "42walrus"]]);
  expect(await found("zebra onda upgr")).toEqual([["Monday", "And the zebra?"]]);
  expect(await found("zebra giraffe")).toEqual([]);
  expect((await cluster.baton(["session", "list", "--search", "zebra"])).stdout).toMatch(
    /Monday\n {2}turn 2: And the zebra\?\n$/,
  );
  await cluster.client.act(sessionId, { $case: "update", value: { title: "Tuesday" } });
  expect([await found("monday"), await found("tuesday")]).toEqual([[], [["Tuesday", undefined]]]);
});

test("a rewind takes words out, its undo brings them back, a fork has them too, and a deletion leaves none", async () => {
  const { id } = await cluster.client.create({ title: "Birds" });
  await say(id, "first", "kestrel");
  await say(id, "second", "osprey");
  expect(await found("osprey")).toHaveLength(1);
  await cluster.client.rewind(id, { toTurn: 1 });
  expect([await found("osprey"), await found("kestrel")]).toEqual([[], [["Birds", "kestrel"]]]);
  await cluster.client.rewind(id, { undo: true });
  await cluster.client.fork({ sessionId: id });
  expect(await found("osprey")).toHaveLength(2);
  await cluster.client.api.sessions.delete({ sessionId: id });
  expect(await found("osprey")).toEqual([["Birds (fork)", "osprey"]]);
});

test("words that are far apart in a long session are found together", async () => {
  const { id } = await cluster.client.create({ title: "Long" });
  await say(id, `aardvark ${Array.from({ length: 9000 }, (_, index) => `w${index}`).join(" ")}`, "Noted.");
  expect(await found("aardvark")).toHaveLength(1);
  await say(id, "more", "yak");
  expect(await found("yak long w5000 aardvark")).toEqual([["Long", "yak"]]);
  expect(await found("aardvark kestrel")).toEqual([]);
});

test("a turn that is still open is found, and so is its state", async () => {
  cluster.model.script = steps({ calls: [bash("touch narwhal")] });
  const window = await begin(cluster.client, "Open", { settings: { permissions: "ask" } });
  await window.becomes("needs_input");
  expect(await found("narwhal")).toEqual([["Open", "touch narwhal"]]);
  const inState = async (state: string) =>
    JSON.parse((await cluster.baton(["session", "list", "--json", "--state", state])).stdout).map(
      ({ id }: { id: string }) => id,
    );
  expect(await inState("needs_input")).toEqual([window.id]);
  expect(await inState("idle")).not.toContain(window.id);
});

test("a user finds another's session only while it is shared", async () => {
  const { users, sessions } = cluster.client.api;
  const member = connect({ token: (await users.add({ name: "member" })).token });
  onTestFinished(() => member.close());
  const { id: sessionId } = await cluster.client.create({ title: "Payroll" });
  const count = async () => (await member.api.sessions.list({ search: "payroll", owner: "*" })).sessions.length;
  expect(await count()).toBe(0);
  await sessions.share({ sessionId, user: "member" });
  expect(await count()).toBe(1);
  await sessions.unshare({ sessionId, user: "member" });
  expect(await count()).toBe(0);
});
