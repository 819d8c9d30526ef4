import { createHash } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Client, connect } from "@baton/client";
import type { AuditEntry } from "@baton/protocol";
import { afterAll, beforeAll, expect, test } from "vitest";
import { addTelegram, callOf, obedient, sessionOfChat } from "../../support/channels/channels.ts";
import { Telegram } from "../../support/channels/telegram.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { codeOf } from "../../support/link.ts";
import { begin, collect, ofType, runTurn, Window } from "../../support/sessions.ts";

let cluster: Cluster;
let ann: Client;
let bob: Client;
let annToken: string;

async function output(args: string[], token?: string) {
  const { code, stdout, stderr } = await cluster.baton(args, token ? { env: { BATON_TOKEN: token } } : {});
  expect(code, stderr).toBe(0);
  return stdout.trim();
}

const add = async (name: string) => connect(await cluster.client.api.users.add({ name }));
const listed = async (client: Client, request = {}) =>
  (await client.api.sessions.list(request)).sessions.map(({ id }) => id);
const version = callOf("bash", { command: "git --version" });

// The first user's laptop is "local", and Ann's is "anns". There is no server.
beforeAll(async () => {
  cluster = await startCluster({ script: obedient });
  annToken = await output(["user", "add", "Ann", "--quiet"]);
  [ann, bob] = [connect({ token: annToken }), await add("bob")];
  await cluster.join("anns", ["--kind", "local", "--shared"], { by: ann });
});
afterAll(() => cluster?.stop());

test("a laptop runs only its owner's sessions, and a shared one another's only by name", async () => {
  const dir = cluster.directory();
  writeFileSync(join(dir, ".env"), "KEY=1");
  const refused = await cluster.baton(["run", "--cwd", dir, "cat .env"], { env: { BATON_TOKEN: annToken } });
  expect(refused.stderr).toContain("local runs only admin's sessions");
  expect((await runTurn(ann, "Hello")).at(-1)).toMatchObject({ reason: "completed", node: "anns" });

  const window = await begin(bob, "Hello", { settings: { permissions: "read-only" } });
  expect((await window.becomes("waiting")).waitingReason).toMatch(/by name.*only admin's|only admin's.*only by name/);
  await expect(window.send("/move local")).rejects.toThrow("runs only admin's sessions");
  await window.send("/move anns");
  expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "anns" });
});

test("a session is hidden until it is shared, and again at once afterwards", async () => {
  const window = await begin(ann, "say marmalade", {
    settings: { permissions: "ask" },
    workspace: { kind: "fixed", node: "anns", dir: cluster.directory() },
  });
  const { id } = window;
  await window.seen("done");
  const changes = bob.api.sessions.watchList({})[Symbol.asyncIterator]();
  await changes.next();
  await window.send("/title Private");
  expect(await listed(bob, { owner: "*" })).not.toContain(id);
  expect(await listed(cluster.client)).not.toContain(id);
  await eventually(async () => (await listed(cluster.client, { owner: "ann", search: "marmalade" })).includes(id));
  expect(await listed(bob, { search: "marmalade" })).toEqual([]);

  expect(await output(["session", "share", id, "bob", "--write"], annToken)).toContain(
    "runs on your machine anns, so they can run commands there as you",
  );
  expect((await changes.next()).value.sessions).toMatchObject([{ id, shares: [{ user: "bob", write: true }] }]);
  expect(await listed(bob, { search: "marmalade" })).toEqual([id]);
  expect(await listed(bob, { mine: true })).not.toContain(id);
  await bob.send(id, version);
  await window.becomes("needs_input");
  await bob.send(id, "/approve");
  await window.seen("done", 2);
  expect(window.all("user_message").map(({ sender }) => sender)).toEqual(["ann", "bob"]);
  expect(window.all("answered")).toMatchObject([{ answer: { sender: "bob" } }]);

  const watching = new Window(bob, id);
  await watching.seen("done", 2);
  await output(["session", "unshare", id], annToken);
  await expect(watching.seen("done", 3)).rejects.toMatchObject({ code: "not_found" });
  while (!(await changes.next()).value.deletedIds.includes(id));
  await changes.return?.();

  await ann.api.sessions.delete({ sessionId: id });
  const entries: AuditEntry[] = JSON.parse(await output(["audit", "--json", "--since", "1h"]));
  expect(entries.filter(({ target }) => target === id).map(({ user, action }) => `${user} ${action}`)).toEqual([
    "ann session.run",
    "ann session.share",
    "bob session.run",
    "bob session.approve",
    "ann session.unshare",
    "ann session.delete",
  ]);
  expect(entries).toContainEqual(expect.objectContaining({ user: "ann", action: "node.join", target: "anns" }));
});

test("an `always` rule holds for its user and its project alone", async () => {
  const at = (dir: string) => ({
    settings: { permissions: "ask" },
    workspace: { kind: "fixed" as const, node: "anns", dir },
  });
  const project = at(cluster.directory());
  const first = await begin(ann, version, project);
  await first.becomes("needs_input");
  await first.send("/approve always");
  expect(ofType(await runTurn(ann, version, project), "approval_requested")).toEqual([]);
  const rulesOf = async (client: Client, request: object) =>
    (await client.send((await client.create(request)).id, "/permissions")).message;
  expect(await rulesOf(ann, project)).toContain("Allowed always");
  expect(await rulesOf(ann, at(cluster.directory()))).not.toContain("Allowed always");
  expect(await rulesOf(bob, project)).not.toContain("Allowed always");
});

test("a hash or a key tells and gives another user nothing", async () => {
  const bytes = Buffer.from("Ann's own");
  const blob = { hash: createHash("sha256").update(bytes).digest("hex"), bytes };
  const [stored, second, shared] = [await ann.create({ key: "same" }), await ann.create(), await ann.create()];
  const bobs = await bob.create({ key: "same" });
  expect(bobs.id).not.toBe(stored.id);
  await ann.blobs(stored.id).put([blob]);
  await ann.api.sessions.share({ sessionId: shared.id, user: "bob", write: true });
  const receipts = [
    await ann.send(shared.id, "/queue", { key: "same" }),
    await bob.send(shared.id, "/busy", { key: "same" }),
  ];
  expect(receipts[1]?.message).toContain("Busy mode");
  for (const { id } of [bobs, shared]) {
    expect(await bob.blobs(id).missing([blob.hash])).toEqual([blob.hash]);
    expect(await codeOf(bob.blobs(id).get([blob.hash]))).toBe("not_found");
  }
  expect(await ann.blobs(second.id).missing([blob.hash])).toEqual([]);
});

test("a token expires, and nothing made with it lasts longer", async () => {
  const token = await output(["token", "create", "--expires", "1h", "--quiet"], annToken);
  const { api } = connect({ token });
  const child = await api.access.createToken({ name: "child" });
  expect(child).toMatchObject({ user: "ann", role: "member" });
  expect(child.expiresAtMs).toBeLessThan(Date.now() + 3_600_001);
  expect(new Set((await api.access.listTokens()).tokens.map(({ user }) => user))).toEqual(new Set(["ann"]));
  const brief = connect(await api.access.createToken({ ttlMs: 1000 }));
  await eventually(async () => (await codeOf(brief.api.cluster.status())) === "unauthenticated");
});

test("a reset ends even a token that is being made", async () => {
  let holder = await add("eve");
  const making = (async () => {
    for (let made = 0; made < 200; made++) holder = connect(await holder.api.access.createToken({}));
  })().catch(() => {});
  await cluster.client.api.users.reset({ name: "eve" });
  await making;
  expect(await codeOf(holder.api.cluster.status())).toBe("unauthenticated");
});

test("a chat acts as the user who paired it", async ({ onTestFinished }) => {
  const telegram = await new Telegram().start();
  onTestFinished(() => telegram.stop());
  await addTelegram(cluster, telegram, "--cwd", cluster.directory());
  const admins = await cluster.client.create({ title: "The first user's" });
  telegram.say(7, (await ann.api.channels.pair({ name: "telegram" })).code);
  await telegram.received(7, "Paired");
  telegram.say(7, `/attach ${admins.id}`);
  await telegram.received(7, "There is no session");
  telegram.say(7, "say Hello, Ann");
  await telegram.received(7, "Hello, Ann");
  expect(await sessionOfChat(cluster, "telegram", 7)).toMatchObject({ owner: "ann", node: "anns" });
  expect((await bob.api.channels.list()).channels).toMatchObject([{ chats: [], session: undefined }]);
  await cluster.client.api.channels.remove({ name: "telegram" });
});

test("removing a user hands their work over, and leaves nothing to the next of that name", async () => {
  const bytes = Buffer.from("left behind");
  const blob = { hash: createHash("sha256").update(bytes).digest("hex"), bytes };
  const [{ sessionId }] = (await runTurn(ann, callOf("write_file", { path: "work.txt", content: "kept" }))) as [
    { sessionId: string },
  ];
  await ann.blobs(sessionId).put([blob]);
  await ann.api.sessions.share({ sessionId, user: "*", write: true });
  await ann.api.secrets.set({ name: "MINE", value: "a value of Ann's" });
  await ann.api.schedules.add({ name: "nightly", cron: "0 0 1 1 *", run: { text: "Ann's" } });
  await bob.api.schedules.add({ name: "nightly", cron: "0 0 1 1 *", run: { text: "Bob's" } });
  const trigger = await ann.api.triggers.add({ name: "hook", run: { text: "Ann's" } });
  const bobs = await bob.create();
  await bob.api.sessions.share({ sessionId: bobs.id, user: "ann" });
  const running = await begin(ann, "ramble");
  await running.becomes("running");

  expect(await output(["user", "remove", "ann", "--to", "bob"])).toContain("keep their files: anns");
  expect(await codeOf(ann.api.cluster.status())).toBe("unauthenticated");
  expect(await bob.api.sessions.get({ sessionId })).toMatchObject({
    owner: "bob",
    shares: [{ user: "*", write: false }],
  });
  expect((await collect(bob.watch(running.id, { untilIdle: true }))).findLast(({ seq }) => seq > 0)).toMatchObject({
    reason: "stopped",
  });
  const chunks = (await bob.tree(sessionId, "current")).get("work.txt")?.chunks ?? [];
  expect(Buffer.from((await bob.blobs(sessionId).get(chunks))[0] ?? []).toString()).toBe("kept");
  const { schedules } = await bob.api.schedules.list();
  expect(schedules.map(({ run, nextAtMs }) => `${run?.text} ${nextAtMs ? "on" : "paused"}`).sort()).toEqual([
    "Ann's paused",
    "Bob's on",
  ]);
  expect((await bob.api.triggers.list()).triggers).toMatchObject([{ name: "hook" }]);
  const fired = await fetch(trigger.url, { method: "POST", headers: { authorization: `Bearer ${trigger.secret}` } });
  expect(fired.status).toBe(401);

  await bob.api.sessions.unshare({ sessionId });
  const next = await add("ann");
  expect(await listed(next)).toEqual([]);
  expect(await next.api.secrets.list()).toEqual({ secrets: [] });
  expect((await next.api.sessions.usage()).rows).toEqual([]);
  expect(await next.blobs((await next.create()).id).missing([blob.hash])).toEqual([blob.hash]);
  const reset = connect(await cluster.client.api.users.reset({ name: "ann" }));
  expect([await codeOf(next.api.cluster.status()), await codeOf(reset.api.cluster.status())]).toEqual([
    "unauthenticated",
    "ok",
  ]);
});
