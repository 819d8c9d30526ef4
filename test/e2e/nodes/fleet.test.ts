import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { type Client, connect } from "@baton/client";
import { openStore } from "@baton/coordinator";
import { readEnrolment } from "@baton/executor";
import { parseToken, routes, StartBootRequest, version } from "@baton/protocol";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { deleteForgottenNodes, readRemovedKeys } from "../../../services/coordinator/src/store/nodes.ts";
import { eventually } from "../../support/eventually.ts";
import { migrationsDir, useMachines } from "../../support/machines.ts";
import type { Member } from "../../support/members.ts";
import { freePort } from "../../support/servers/ports.ts";
import { begin, runTurn, untilExists } from "../../support/sessions.ts";

const machines = useMachines();
const secret = () => randomBytes(24).toString("hex");
const env = { BATON_OPERATOR_TOKEN: secret(), BATON_JOIN_TOKEN: secret() };
let [url, database] = ["", ""];
let hub: Member;
let client: Client;
const pool = () => ({ env: { BATON_JOIN_TOKEN: env.BATON_JOIN_TOKEN, BATON_URL: url } });
const names = async () => (await client.api.nodes.list({})).nodes.map(({ name }) => name);
const post = (path: string, bearer: string, body: string | Uint8Array = "{}") =>
  fetch(url + path, { method: "POST", headers: { authorization: `Bearer ${bearer}` }, body });

beforeAll(async () => {
  [url, database] = [`http://127.0.0.1:${await freePort()}`, await machines.database()];
  const up = ["up", "--no-node", "--port", new URL(url).port, "--database-url", database];
  hub = await machines.start("hub", up, { env, config: { cluster: { node_credential_seconds: 2 } } });
  client = connect({ token: env.BATON_OPERATOR_TOKEN, url });
  await Promise.all(["a", "b"].map((name) => machines.start(name, ["join", "--name", name], pool())));
  return () => client.close();
});

test("ephemeral nodes of one host get names of their own, and leave nothing behind", async () => {
  const nodes = await Promise.all(["e1", "e2"].map((home) => machines.start(home, ["join", "--ephemeral"], pool())));
  expect(await names()).toHaveLength(4);
  await Promise.all([nodes[0]?.terminate(), nodes[1]?.kill()]);
  await eventually(async () => (await names()).join() === "a,b");

  const store = await openStore({ url: database, migrationsDir });
  onTestFinished(store.close);
  await eventually(async () => (await readRemovedKeys(store)).length === 0);
  await deleteForgottenNodes(store);
  expect(await store.sql`select from baton.nodes`).toHaveLength(2);
  // By now the first credentials of the nodes that stayed have expired too.
  expect((await runTurn(client, "true")).at(-1)).toMatchObject({ reason: "completed" });
});

test("a drain's deadline ends the command, and the turn goes on elsewhere", async () => {
  const window = await begin(client, untilExists(join(machines.root, "never")), { placement: { preferNode: "a" } });
  await window.seen("call_started");
  await machines.output("hub", ["node", "drain", "a"]);
  await machines.output("hub", ["node", "drain", "a", "--deadline", "1s"]);
  expect(await window.seen("done")).toMatchObject({ reason: "completed", node: "b" });
  expect(window.all("tool_result")).toMatchObject([{ status: expect.not.stringMatching(/success|unknown/) }]);
});

test("a viewer's browser is a viewer too, and a pool token can make no call", async () => {
  const viewer = (await client.api.access.createToken({ role: "viewer" })).token;
  const link = await (await post(routes.api("access", "createLoginLink"), viewer)).json();
  const signedIn = await post(routes.login, "", JSON.stringify({ code: link.url.split("#")[1] }));
  const headers = { cookie: signedIn.headers.getSetCookie().join().split(";")[0] ?? "" };
  expect((await fetch(url + routes.api("sessions", "create"), { method: "POST", headers })).status).toBe(403);
  expect((await post(routes.api("sessions", "list"), env.BATON_JOIN_TOKEN)).status).toBe(401);
});

test("a node newer than the coordinator is refused, with both versions", async () => {
  const { secret = "", boot = 0 } = readEnrolment(machines.homeOf("b")) ?? {};
  const hello = StartBootRequest.create({ boot: boot + 1, profile: { version: "99.0.0", maxPermissions: "full" } });
  const { message } = await (
    await post(routes.link("startBoot"), secret, StartBootRequest.encode(hello).finish())
  ).json();
  expect(message).toContain(`Baton 99.0.0, and the coordinator ${version}`);
});

test("failed logins are limited, while right tokens from the same address get in, new ones too", async () => {
  const fresh = parseToken((await client.api.access.createToken({ name: "fresh" })).token).secret;
  const list = async (bearer: string) => (await post(routes.api("nodes", "list"), bearer)).status;
  await eventually(async () => (await Promise.all(Array.from({ length: 40 }, () => list(secret())))).includes(429));
  expect((await post(routes.login, "", JSON.stringify({ code: secret() }))).status).toBe(429);
  expect(await Promise.all([list(fresh), list(secret()), list(env.BATON_OPERATOR_TOKEN)])).toEqual([200, 429, 200]);
});

test("a revoked pool token admits no node, though it is seeded again, and its nodes stay", async () => {
  await machines.output("hub", ["token", "revoke", "seeded-join"]);
  await hub.restart();
  const refused = await machines.run("late", ["join", "--ephemeral"], pool());
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("revoked") });
  expect((await runTurn(client, "true")).at(-1)).toMatchObject({ reason: "completed" });
});

test("a short seed is refused", async () => {
  const refused = await machines.run("weak", ["up", "--port", "0"], { env: { BATON_OPERATOR_TOKEN: "changeme" } });
  expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("openssl rand") });
});
