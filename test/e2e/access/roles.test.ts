import { randomBytes } from "node:crypto";
import { connect } from "@baton/client";
import { type BatonError, EnrolRequest, endpoints, errorStatuses, routes } from "@baton/protocol";
import { afterAll, beforeAll, expect, test } from "vitest";
import { WebSocket } from "ws";
import { createRouter } from "../../../services/coordinator/src/api/http.ts";
import { enrol } from "../../../services/executor/src/node/enrolment.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { type Caller, callers, calls, httpRoutes, type Owner, streams } from "./roles-table.ts";

let cluster: Cluster;
const tokens = {} as Record<Caller, string>;
let member: Owner;
let operator: Owner;

async function enrolWith(api: Owner["api"]) {
  const name = `n${randomBytes(4).toString("hex")}`;
  return enrol({ home: cluster.homeOf(name), token: (await api.nodes.invite({})).token, name });
}

async function ownerOf(name: string, token: string): Promise<Owner> {
  const { api } = connect({ token });
  async function newSession() {
    const { id: sessionId } = await api.sessions.create({});
    const shares = Object.entries({ wes: true, rae: false, vic: true });
    await Promise.all(shares.map(([user, write]) => api.sessions.share({ sessionId, user, write })));
    return { sessionId };
  }
  const newNode = async () => ({ name: (await enrolWith(api)).name });
  return { name, api, newSession, newNode, admin: cluster.client.api, ...(await newSession()) };
}

beforeAll(async () => {
  cluster = await startCluster({ localNode: false, env: { OTEL_METRICS_EXPORTER: "prometheus" } });
  const { users, channels } = cluster.client.api;
  const add = async (name: string, role: "member" | "operator" | "viewer") => (await users.add({ name, role })).token;
  const viewerOf = async (token: string) => (await connect({ token }).api.access.createToken({ role: "viewer" })).token;
  tokens.owner = await add("ann", "member");
  tokens.operator = tokens["owning operator"] = await add("olga", "operator");
  tokens["owner's viewer token"] = await viewerOf(tokens.owner);
  tokens["operator's viewer token"] = await viewerOf(tokens.operator);
  tokens.writer = await add("wes", "member");
  tokens.reader = await add("rae", "member");
  tokens["viewer with a write share"] = await add("vic", "viewer");
  tokens.stranger = await add("sam", "member");
  tokens.node = (await enrolWith(cluster.client.api)).secret;
  member = await ownerOf("ann", tokens.owner);
  operator = await ownerOf("olga", tokens.operator);
  await channels.add({ login: { platform: "telegram", account: "bot", token: "1:a", apiUrl: cluster.url } });
});
afterAll(() => cluster?.stop());

async function statusOf(caller: Caller, method: string, path: string, body?: string | Uint8Array): Promise<number> {
  const headers = caller === "nobody" ? undefined : { authorization: `Bearer ${tokens[caller]}` };
  if (method === "UPGRADE") {
    const socket = new WebSocket(cluster.url + path, { headers }).on("error", () => {});
    return new Promise<number>((resolve) => {
      socket.on("open", () => resolve(101)).on("unexpected-response", (_, { statusCode = 0 }) => resolve(statusCode));
    }).finally(() => socket.terminate());
  }
  const response = await fetch(cluster.url + path, { method, headers, body });
  await response.body?.cancel();
  // A node that doesn't hold a session is told `not_held`.
  return caller === "node" && response.status === 409 ? 403 : response.status;
}

async function expectAllowed(allowed: readonly Caller[], attempt: (caller: Caller, owner: Owner) => Promise<number>) {
  const outcomes = await Promise.all(
    callers.map(async (caller) => {
      const status = await attempt(caller, caller === "owning operator" ? operator : member);
      return [caller, status >= 500 ? `fails with ${status}` : [401, 403, 404].includes(status) ? "refused" : "let in"];
    }),
  );
  const expected = callers.map((caller) => [caller, allowed.includes(caller) ? "let in" : "refused"]);
  expect(Object.fromEntries(outcomes)).toEqual(Object.fromEntries(expected));
}

test("every call and every route has a row in roles-table.ts", () => {
  const named = new Set(Object.keys(calls).map((name) => name.split(" ")[0]));
  expect([...named].sort()).toEqual(endpoints.map(({ service, key }) => `${service}.${key}`).sort());
  const routed = createRouter({} as never, {} as never, {} as never).routes.filter(({ method }) => method !== "ALL");
  const rows = Object.keys(httpRoutes);
  expect(new Set(rows.filter((row) => !row.startsWith("UPGRADE")))).toEqual(
    new Set(routed.map(({ method, path }) => `${method} ${path}`)),
  );
  // The router doesn't see WebSockets, but their paths are in the protocol.
  const paths = Object.values(routes).filter((path) => typeof path === "string" && path !== routes.relayedFacts);
  expect(rows.map((row) => row.split(" ")[1])).toEqual(expect.arrayContaining(paths));
});

test.for(Object.entries(calls))("%s", ([name, [allowed, request]]) => {
  const [service = "", key = ""] = name.split(/[. ]/);
  return expectAllowed(allowed, async (caller, owner) =>
    statusOf(caller, "POST", routes.api(service, key), JSON.stringify((await request?.(owner)) ?? {})),
  );
});

test.for(Object.entries(streams))("a stream to a %s", ([, [allowed, open]]) =>
  expectAllowed(allowed, async (caller, owner) => {
    const client = connect({ token: tokens[caller] ?? "none", url: cluster.url });
    return open(client, owner).then(
      () => 200,
      ({ code }: BatonError) => errorStatuses[code].http,
    );
  }),
);

const enrolment = EnrolRequest.encode({ name: "new", secret: "s".repeat(32), natsPublicKey: `U${"A".repeat(55)}` });
const bodies: Record<string, string | Uint8Array> = {
  "/link/enrol": enrolment.finish(),
  "/login": "{}",
  "/relay/*": '{"model":"m"}',
};

test.for(Object.entries(httpRoutes))("%s", async ([route, rows]) => {
  const [method = "", pattern = ""] = route.split(" ");
  for (const [allowed, path] of rows) {
    const body = method === "POST" ? bodies[pattern] : undefined;
    await expectAllowed(allowed, (caller, owner) => statusOf(caller, method, path?.(owner) ?? pattern, body));
  }
});
