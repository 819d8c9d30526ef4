import { type IncomingMessage, request } from "node:http";
import { json, text } from "node:stream/consumers";
import { connect } from "@baton/client";
import { endpoints, formatToken, LinkDefinition, limits, parseToken, routes } from "@baton/protocol";
import { afterAll, beforeAll, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { begin, collect, write } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster();
});
afterAll(() => cluster.stop());

/** Unlike `fetch`, this lets a test set `Host`. */
function send(path: string, { method = "POST", headers = {}, body = "" } = {}) {
  return new Promise<IncomingMessage>((resolve, reject) => {
    request(cluster.url + path, { method, headers, agent: false }, resolve)
      .on("error", reject)
      .end(body);
  });
}

const bearer = () => ({ authorization: `Bearer ${cluster.token}` });
const call = async (path: string, body: unknown) => {
  const response = await send(path, {
    headers: bearer(),
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
  return { status: response.statusCode, ...((await json(response)) as Record<string, unknown>) };
};

async function signIn() {
  const { url } = await cluster.client.api.access.createLoginLink();
  const body = JSON.stringify({ code: new URL(url).hash.slice(1) });
  const response = await send(routes.login, { body });
  return { body, cookie: response.headers["set-cookie"]?.[0]?.split(";")[0] as string };
}

test("every route refuses a caller with no token, on loopback too", async () => {
  const paths = [
    ...endpoints.map(({ service, key }) => routes.api(service, key)),
    ...Object.keys(LinkDefinition.methods).map(routes.link),
    ...[routes.putBlobs("a"), routes.getBlobs("a"), `${routes.relay("scripted")}/chat/completions`, routes.logout, "/"],
  ];
  for (const path of paths) {
    for (const method of ["POST", "GET"])
      expect([path, (await send(path, { method })).statusCode]).toEqual([path, 401]);
  }
  const upgrade = { connection: "upgrade", upgrade: "websocket" };
  for (const path of [routes.nats, routes.api("sessions", "watch")]) {
    expect((await send(path, { method: "GET", headers: upgrade })).statusCode).toBe(401);
  }
  const stranger = connect({ token: formatToken({ ...parseToken(cluster.token), secret: "wrong" }) });
  await expect(stranger.api.sessions.list()).rejects.toMatchObject({ code: "unauthenticated" });
  stranger.close();
});

test("a cookie counts only from Baton's own pages, and its link works once", async () => {
  const { cookie, body } = await signIn();
  const status = async (headers: object) =>
    (await send(routes.api("sessions", "list"), { headers: { cookie, ...headers } })).statusCode;
  expect(await status({ origin: cluster.url })).toBe(200);
  expect(await status({ origin: "https://other.example" })).toBe(403);
  expect(await status({ origin: "http://127.0.0.1:1" })).toBe(403);
  expect(await status({ origin: "null" })).toBe(403);
  expect(await status({ host: "rebound.example", origin: "http://rebound.example" })).toBe(403);
  expect((await send(routes.login, { body })).statusCode).toBe(401);
  await send(routes.logout, { headers: { cookie } });
  expect(await status({})).toBe(401);
});

test("revoking a token ends its open streams", async () => {
  const { id, token } = await cluster.client.api.access.createToken({ name: "short-lived" });
  const other = connect({ token });
  const window = await begin(other, "");
  await cluster.client.api.access.revokeToken({ id });
  await expect(window.seen("done")).rejects.toMatchObject({ code: "unauthenticated" });
  other.close();
});

test("an invite admits one node, and is no token; a client's token opens no node route", async () => {
  const { token } = await cluster.client.api.nodes.invite();
  const invited = connect({ token });
  await expect(invited.api.sessions.list()).rejects.toMatchObject({ code: "unauthenticated" });
  invited.close();
  await cluster.spawn(["join", token, "--name", "first"], { home: cluster.homeOf("first") }).waitFor("is running");
  const second = await cluster.baton(["join", token, "--name", "second"], { home: cluster.homeOf("second") });
  expect([second.code, second.stderr]).toEqual([1, expect.stringContaining("used up")]);
  expect((await send(`${routes.relay("scripted")}/chat/completions`, { headers: bearer() })).statusCode).toBe(403);
});

test("a turn can be run with plain HTTP, and gives the events that gRPC gives", async () => {
  cluster.model.script = steps({ calls: [write("a.txt", "1")] }, "Done.");
  const body = JSON.stringify({ text: "go", session: { settings: { permissions: "edit" } } });
  const stream = await text(await send(routes.api("sessions", "run"), { headers: bearer(), body }));
  const events = stream
    .trim()
    .split("\n\n")
    .map((line) => JSON.parse(line.slice("data: ".length)));
  expect(events.find(({ type }) => type === "text_delta")).not.toHaveProperty("seq");
  const overGrpc = await collect(cluster.client.watch(events[0].sessionId, { untilIdle: true }));
  expect(events.filter(({ seq }) => seq)).toEqual(overGrpc.filter(({ seq }) => seq));
  expect(await call(routes.api("sessions", "get"), { sessionId: events[0].sessionId.slice(0, 8) })).toMatchObject({
    state: "idle",
    pinned: false,
    queue: [],
  });
});

test.each([
  ["create", "{", "not JSON"],
  ["create", "[]", "must be a JSON object"],
  ["create", { titel: "x" }, "Did you mean title?"],
  ["create", { title: 5 }, "title must be a string"],
  ["create", { title: "a\0b" }, "control characters"],
  ["create", { busyMode: "sometimes" }, "sometimes"],
  ["create", { settings: { maxRounds: -1 } }, "wrong value"],
  ["create", { settings: { permissions: "root" } }, "read-only, ask, edit"],
  ["create", { settings: { model: "gpt" } }, "PROVIDER/MODEL"],
  ["create", { settings: { allow: ["bash("] } }, "not a rule"],
  ["create", { workspace: { kind: "fixed", node: "local", dir: "here" } }, "absolute path"],
  ["run", { text: " " }, "empty"],
  ["list", { cursor: "x" }, "cursor"],
  ["list", { search: "\0" }, "control characters"],
  ["get", {}, "Name a session"],
  ["usage", { timeZone: "Mars/Olympus" }, "not a time zone"],
])("%s with %j is refused with its cause", async (method, body, cause) => {
  const before = (await cluster.client.api.sessions.list()).sessions.length;
  expect(await call(routes.api("sessions", method), body)).toMatchObject({
    status: 400,
    code: "invalid",
    message: expect.stringContaining(cause),
  });
  expect((await cluster.client.api.sessions.list()).sessions).toHaveLength(before);
});

test("oversized input is refused, before it is read where its length is declared", async () => {
  const headers = { ...bearer(), "content-length": `${limits.maxMessageBytes + 1}` };
  expect((await send(routes.api("sessions", "send"), { headers, body: "{" })).statusCode).toBe(413);
  const run = collect(cluster.client.run({ text: "é".repeat(limits.maxPromptBytes / 2 + 1) }));
  await expect(run).rejects.toMatchObject({ code: "too_large" });
});
