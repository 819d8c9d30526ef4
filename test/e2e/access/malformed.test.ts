import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  Append,
  Blobs,
  type Codec,
  type Endpoint,
  endpoints,
  errorCodeTrailer,
  LinkDefinition,
  limits,
  linkProtocol,
  type Method,
  NodeProfile,
  parseToken,
  routes,
  subjects,
} from "@baton/protocol";
import { Client, credentials, Metadata, type ServiceError } from "@grpc/grpc-js";
import fc from "fast-check";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { WebSocket } from "ws";
import { enrol } from "../../../services/executor/src/node/enrolment.ts";
import { addTelegram } from "../../support/channels/channels.ts";
import { Telegram } from "../../support/channels/telegram.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { linkAs } from "../../support/link.ts";
import { requestFields, withField, withNumber } from "../../support/model/request-fields.ts";
import { type Collector, startCollector } from "../../support/servers/collector.ts";

let cluster: Cluster;
let grpc: Client;
let telegram: Telegram;
/** Takes the messages of notifiers. */
let receiver: Collector;
/** A node that the test plays. It is given only read-only sessions, and the others wait. */
let node: ReturnType<typeof linkAs>;
let invite: string;
/** It has one blob, and prompts in its queue. */
let sessionId: string;
const profile = { slots: 1000, maxPermissions: "read-only", capabilities: [linkProtocol] };

async function enrolled(name: string) {
  await enrol({ home: cluster.homeOf(name), token: (await cluster.client.api.nodes.invite({})).token, name });
  return linkAs(cluster, name);
}

beforeAll(async () => {
  telegram = await new Telegram().start();
  receiver = await startCollector();
  cluster = await startCluster({ localNode: false, config: { cluster: { lease_seconds: 600 } } });
  grpc = new Client(new URL(cluster.url).host, credentials.createInsecure(), { "grpc.enable_http_proxy": 0 });
  node = await enrolled("n");
  await node.call("startBoot", { boot: 1, profile: NodeProfile.create(profile) });
  invite = parseToken((await cluster.client.api.nodes.invite({})).token).secret;
  sessionId = (await cluster.client.create({})).id;
  await cluster.client.blobs(sessionId).put([blob]);
  for (const text of ["/q one", "/q two"]) await cluster.client.send(sessionId, text);
  await addTelegram(cluster, telegram, "--scratch");
  await eventually(() => telegram.isPolled);
});
afterAll(async () => {
  grpc?.close();
  await node?.close();
  await cluster?.stop();
  telegram.stop();
  await receiver.close();
});

// Each of these gives "ok", or an error's code and message. A stream is left once it is under way.

async function post(path: string, body: string | Uint8Array, bearer = cluster.token) {
  const response = await fetch(cluster.url + path, {
    method: "POST",
    headers: { authorization: `Bearer ${bearer}` },
    body,
  });
  if (response.ok) return response.body?.cancel().then(() => "ok") ?? "ok";
  const { code, message } = (await response.json()) as Record<string, string>;
  return `${code}: ${message}`;
}

const overHttp = ({ service, key }: Endpoint, body: string | Uint8Array) => post(routes.api(service, key), body);

async function overSocket({ service, key }: Endpoint, body: string | Uint8Array) {
  const headers = { authorization: `Bearer ${cluster.token}` };
  const socket = new WebSocket(cluster.url + routes.api(service, key), { headers }).on("open", () => socket.send(body));
  const { error } = JSON.parse((await once(socket, "message"))[0]);
  socket.terminate();
  return error ? `${error.code}: ${error.message}` : "ok";
}

function overGrpc({ grpcPath }: Endpoint, bytes: Uint8Array) {
  const metadata = new Metadata();
  metadata.set("authorization", `Bearer ${cluster.token}`);
  const same = (buffer: Buffer) => buffer;
  const call = grpc.makeServerStreamRequest(grpcPath, same, same, Buffer.from(bytes), metadata);
  return new Promise<string>((resolve) => {
    call.on("data", () => resolve("ok")).on("status", ({ code }) => code === 0 && resolve("ok"));
    call.on("error", (error: ServiceError) => resolve(`${error.metadata.get(errorCodeTrailer)}: ${error.details}`));
  }).finally(() => call.cancel());
}

const endpointOf = (key: string) =>
  endpoints.find((each) => each.key === key && /sessions|files/.test(each.service)) as Endpoint;
const bytesOf = (codec: Codec, json: unknown) => codec.encode(codec.fromJSON(json)).finish();
const blob = { hash: createHash("sha256").update("x").digest("hex"), bytes: Buffer.from("x") };

const session = () => ({ sessionId });

async function holding() {
  const { id: sessionId } = await cluster.client.create({ settings: { permissions: "read-only" } });
  await cluster.client.send(sessionId, "go");
  return { sessionId, epoch: 1 };
}

async function newUser() {
  return { name: (await cluster.client.api.users.add({ name: randomBytes(4).toString("hex") })).user };
}

const unique = () => `N${randomBytes(4).toString("hex")}`;
const run = { text: "Hello" };
const schedule = () => ({ name: unique(), cron: "0 0 1 1 *", run });
const trigger = () => ({ name: unique(), run });
const secret = () => ({ name: unique(), value: "a long enough value" });
const notifier = () => ({ url: `${receiver.url}/${unique()}` });
const newSchedule = async () => ({ name: (await cluster.client.api.schedules.add(schedule())).name });
const newTrigger = async () => ({ name: (await cluster.client.api.triggers.add(trigger())).name });
const newNotifier = async () => ({ id: (await cluster.client.api.notifiers.add(notifier())).id });
const backgroundCommand = () => ({ sessionId, id: "1" });

const lease = async () => (await cluster.client.api.channels.claim({ runner: "test", starting: true })).leases[0];
const attachments = [{ name: "a", size: 1, chunks: [blob.hash] }];
const changes = { changed: [{ path: "a", size: 1, chunks: [blob.hash] }] };
const target = { position: 1 };
const actions: Record<string, object> = {
  say: { text: "Hello", attachments },
  queueEdit: { target, text: "Hello" },
  queueRemove: target,
  queueMove: { target, to: 1 },
};

/** For each call, a request that it takes. A refusal is then about the one field that was spoilt, whose path is given. */
const sound: Record<string, (path: string[]) => unknown> = {
  "access.revokeToken": async () => ({ id: (await cluster.client.api.access.createToken({})).id }),
  "channels.add": () => ({ login: { platform: "telegram", account: "other", token: "1:a", apiUrl: telegram.url } }),
  "channels.pair": () => ({ name: "telegram" }),
  "channels.remove": () => ({ name: "telegram-2" }),
  "channels.claim": () => ({ runner: "test" }),
  "channels.load": lease,
  "channels.commit": async () => ({ lease: await lease() }),
  "channels.redeem": async () => ({
    lease: await lease(),
    code: (await cluster.client.api.channels.pair({ name: "telegram" })).code,
    chat: { id: randomBytes(4).toString("hex") },
  }),
  "files.readTree": () => ({ sessionId, tree: "base" }),
  "files.writeTree": () => ({ sessionId, tree: "base", changes }),
  "nodes.drain": () => ({ name: "n" }),
  "nodes.undrain": () => ({ name: "n" }),
  "nodes.remove": async () => {
    const other = await enrolled(randomBytes(4).toString("hex"));
    await other.close();
    return { name: other.identity.name };
  },
  "notifiers.add": notifier,
  "notifiers.test": newNotifier,
  "notifiers.remove": newNotifier,
  "processes.list": session,
  "processes.read": backgroundCommand,
  "processes.end": backgroundCommand,
  "schedules.add": schedule,
  "schedules.get": newSchedule,
  "schedules.run": newSchedule,
  "schedules.pause": newSchedule,
  "schedules.resume": newSchedule,
  "schedules.remove": newSchedule,
  "secrets.set": secret,
  "secrets.remove": async () => ({ name: (await cluster.client.api.secrets.set(secret())).name }),
  "triggers.add": trigger,
  "triggers.get": newTrigger,
  "triggers.remove": newTrigger,
  "sessions.run": ([field]) => ({
    text: "Hello",
    ...(field === "attachments" && { attachments, session: { resumeSessionId: sessionId } }),
  }),
  "sessions.send": () => ({ sessionId, text: "Hello", attachments }),
  "sessions.act": ([, kind = "say"]) => ({ sessionId, action: { [kind]: actions[kind] } }),
  "sessions.import": async () => ({
    sessionId: (await cluster.client.create({})).id,
    turns: [{ prompt: "Hello", replies: [{ calls: [{ name: "bash", input: "{}" }] }] }],
  }),
  "sessions.planRewind": async () => ({ sessionId: (await cluster.client.create({})).id, rewind: { turn: 0 } }),
  "sessions.fork": session,
  "sessions.share": () => ({ sessionId, user: "*" }),
  "sessions.unshare": session,
  "users.add": () => ({ name: randomBytes(4).toString("hex") }),
  "users.reset": newUser,
  "users.remove": newUser,
  "sessions.watch": session,
  "sessions.read": session,
  "sessions.get": session,
  "sessions.explain": session,
  "sessions.delete": async () => ({ sessionId: (await cluster.client.create({})).id }),
  "link.enrol": () => ({ name: "new", secret: "s".repeat(32), natsPublicKey: `U${"A".repeat(55)}` }),
  "link.startBoot": () => ({ boot: 1, profile }),
  "link.heartbeat": () => ({ boot: 1, protocol: linkProtocol }),
  "link.claim": holding,
  "link.filesChanged": holding,
  "link.readSecrets": async () => ({ holding: await holding() }),
  "link.warmSuccessor": holding,
  "link.forwardReply": () => ({ replyTo: `${subjects.coordinatorInbox(node.identity.nodeId, "any")}.1` }),
  "link.readLog": async () => ({ holding: await holding() }),
  "link.readRoot": async () => ({ ...(await holding()), tree: "current" }),
};

/** The calls that refuse even that request. */
const stillRefused: Record<string, RegExp> = {
  // It needs the ticket that a coordinator gives out when it wants a snapshot.
  "link.restoreSnapshot": /^forbidden/,
  // The node that the test plays runs no commands.
  "processes.read": /^not_found: The session has no background commands/,
  "processes.end": /^not_found: The session has no background commands/,
};

/** Values that the field's type allows. The long text can't be compressed to fit an index. */
const awkward: Record<string, Record<string, unknown>> = {
  string: { nul: "a\0b", long: randomBytes(30_000).toString("hex") },
  uint32: { huge: 2 ** 32 - 1 },
  double: { nan: Number.NaN, negative: -1, infinite: Number.POSITIVE_INFINITY },
};

/** The awkward values that a call may take. It must refuse every other. */
const taken = [
  // A message may hold anything.
  /^sessions\.\S+ (action\.\w+\.)?text /,
  /^(schedules|triggers)\.add run\.text /,
  /^sessions\.import \S+\.(prompt|text|thinking|output) /,
  // A large count or time means "no limit".
  /[ .](maxRounds|uses|ttlSeconds|deadlineSeconds|after|before|limit) huge$|[ .](sinceMs|keepMs) /,
  // These are not read: a scratch workspace has no node, a root has no path, and a channel sets the other two itself.
  /[ .]workspace\.node |^link\.readRoot path |^channels\.add session\.(key|platform) /,
  // These name nothing, and the reply says so.
  /^sessions\.act action\.stop\.|^channels\.claim held|^channels\.redeem code|^link\.(died|heartbeat|releaseScratch|append) |^link\.readRoot tree /,
  /^link\.readSecrets names\./,
  // The coordinator fills this in.
  /^sessions\.act action\.answer\.sender /,
  // A channel's state is kept for its runner as it comes.
  /^channels\.commit (?!lease)|^channels\.redeem chat\.(?!id)/,
];

const refusal = /^(invalid|too_large|not_found|conflict|not_held|forbidden): .{10,300}$/s;
const unreadable = /^invalid: The request is not the protobuf message/;
/** A field that says it has nine bytes, and has none. */
const cutShort = Uint8Array.of(0x0a, 9);

const calls = [
  ...endpoints.map((endpoint) => ({ ...endpoint, send: (bytes: Uint8Array) => overGrpc(endpoint, bytes) })),
  ...Object.entries<Method>(LinkDefinition.methods).map(([key, method]) => ({
    ...method,
    service: "link",
    key,
    send: (bytes: Uint8Array) => post(routes.link(key), bytes, key === "enrol" ? invite : node.identity.secret),
  })),
].map((call) => ({ ...call, id: `${call.service}.${call.key}`, fields: requestFields(call.service, call.name) }));

describe("as protobuf", () => {
  test.for(calls)("$id refuses awkward values, unknown enum numbers and broken bytes", async (call) => {
    const { id, fields, requestType, send } = call;
    const request = async (path: string[]) => (await sound[id]?.(path)) ?? {};
    const faults: string[] = [];
    for (const { path, numbers, type } of fields) {
      if (type === "enum") expect(await send(withNumber(numbers, 99)), path.join(".")).toMatch(unreadable);
      // What lies deeper in a channel's state is stored as bytes.
      if (/^channels\.(commit|redeem)$/.test(id) && path.length > 3) continue;
      for (const [name, value] of Object.entries(awkward[type] ?? {})) {
        const attempt = `${id} ${path.join(".")} ${name}`;
        const answer = await send(bytesOf(requestType, withField(await request(path), path, value)));
        const isRight = answer === "ok" ? taken.some((pattern) => pattern.test(attempt)) : refusal.test(answer);
        if (!isRight) faults.push(`${attempt}: ${answer.slice(0, 400)}`);
      }
    }
    expect(faults).toEqual([]);
    expect(await send(cutShort)).toMatch(unreadable);
    expect(await send(bytesOf(requestType, await request([])))).toMatch(stillRefused[id] ?? /^ok$/);
  });

  test("random bytes fail no call", async () => {
    const property = fc.asyncProperty(
      fc.constantFrom(...calls),
      fc.uint8Array({ minLength: 1 }),
      async ({ send }, bytes) => {
        const answer = await send(bytes);
        if (answer !== "ok") expect(answer).toMatch(refusal);
      },
    );
    await fc.assert(property, { numRuns: 100 });
  });
});

const wrongTypes: Record<string, unknown[]> = {
  string: [5, {}],
  bool: ["yes"],
  uint32: ["1", -1, 1.5, 2 ** 32],
  double: ["1"],
  enum: ["unheard_of", 99],
  list: [{}],
  message: ["a", []],
};

test.for(endpoints)("as JSON, $grpcPath refuses what is not its request", async (endpoint) => {
  const fields = requestFields(endpoint.service, endpoint.name);
  const deep = `{"${fields[0]?.path[0]}":${"[".repeat(20_000)}${"]".repeat(20_000)}}`;
  const bodies = ["{", "[]", "null", Uint8Array.of(0xff), deep, JSON.stringify({ ["x".repeat(100_000)]: 1 })];
  for (const { path, type } of fields) {
    for (const value of wrongTypes[type] ?? []) bodies.push(JSON.stringify(withField({}, path, value)));
  }
  for (const send of endpoint.responseStream ? [overHttp, overSocket] : [overHttp]) {
    for (const body of bodies) {
      expect(await send(endpoint, body), String(body).slice(0, 200)).toMatch(
        /^invalid: (The request (is not JSON|must be a JSON object|has no field|holds a wrong value)|\S+ must be a \w+, not a ).{0,250}$/s,
      );
    }
  }
  if (!endpoint.responseStream) expect(await overSocket(endpoint, "{}")).toMatch(/^invalid: Only streams/);
});

test("an append whose records can't be read is refused, and adds nothing to the log", async () => {
  const held = await holding();
  const { results } = await node.call("append", { appends: [Append.create({ ...held, records: cutShort })] });
  expect(results).toEqual(["fenced"]);
  const { records } = await cluster.client.archive(held.sessionId);
  expect(records.map(({ type }) => type)).toEqual(["user_message", "node_changed", "node_changed"]);
});

test("the blob routes refuse broken bytes, wrong names and too much", async () => {
  const list = (...blobs: { hash?: string; bytes?: Uint8Array }[]) => Blobs.encode(Blobs.create({ blobs })).finish();
  const [put, get] = [routes.putBlobs(sessionId), routes.getBlobs(sessionId)];
  for (const path of [put, get]) {
    expect(await post(path, list(blob))).toBe("ok");
    expect(await post(path, cutShort)).toMatch(unreadable);
    for (const hash of Object.values(awkward.string ?? {}))
      expect(await post(path, list({ hash: String(hash) }))).toMatch(/^invalid: A blob's name/);
    expect(await post(path, list(...Array(limits.blobBatchCount + 1).fill(blob)))).toMatch(
      /^too_large: One call takes/,
    );
  }
  expect(await post(put, list({ bytes: Buffer.alloc(limits.blobBytes + 1) }))).toMatch(/^too_large: A blob may hold/);
  expect(await post(get, list({ hash: "0".repeat(64) }))).toMatch(/^not_found: The session lacks/);
  for (const id of ["%00", "f".repeat(20)])
    expect(await post(routes.putBlobs(id), list(blob))).toMatch(/^not_found: There is no session/);
});

test("a request of very many tiny parts, or a large one to a call that takes little, is refused unread", async () => {
  const emptyParts = (tag: number) => Buffer.alloc(limits.maxRequestParts * 2, Uint8Array.of(tag, 0));
  const removed = Array(limits.maxRequestParts).fill("a");
  const answers = [
    await overGrpc(endpointOf("send"), emptyParts(0x1a)),
    await overHttp(endpointOf("send"), JSON.stringify({ attachments: Array(limits.maxRequestParts).fill({}) })),
    await overSocket(endpointOf("run"), JSON.stringify({ attachments: Array(limits.maxRequestParts).fill({}) })),
    await overHttp(endpointOf("writeTree"), JSON.stringify({ sessionId, tree: "base", changes: { removed } })),
    await post(routes.getBlobs(sessionId), emptyParts(0x0a)),
    await post(routes.link("heartbeat"), emptyParts(0x1a), node.identity.secret),
  ];
  expect(answers).toEqual(answers.map(() => expect.stringMatching(/^too_large: .* 200000 names and values/)));
  const appends = Array(limits.maxNodeSlots + 1).fill(Append.create());
  await expect(node.call("append", { appends })).rejects.toMatchObject({ code: "too_large" });
  const overBytes = Buffer.alloc(limits.maxSmallRequestBytes + 1);
  for (const send of [overGrpc, overSocket])
    expect(await send(endpointOf("watch"), overBytes)).toMatch(/^too_large: .* bytes/);
  const changes = { removed: Array(limits.maxWorkspaceFiles + 1).fill("a") };
  await expect(cluster.client.api.files.writeTree({ sessionId, tree: "base", changes })).rejects.toThrow(
    "A tree may hold",
  );

  const text = '\\",{['.repeat(limits.maxRequestParts);
  expect(await overHttp(endpointOf("send"), JSON.stringify({ sessionId, text }))).toBe("ok");
});

test("an error that quotes half of a character reaches a gRPC client", async () => {
  const request = cluster.client.api.sessions.get({ sessionId: `a${"😀".repeat(100)}` });
  await expect(request).rejects.toMatchObject({ code: "not_found" });
});

test("an error that cuts a character in half still reaches a gRPC client", async () => {
  const asked = cluster.client.api.sessions.get({ sessionId: `x${"🙂".repeat(30)}` });
  await expect(asked).rejects.toMatchObject({ code: "not_found" });
});
