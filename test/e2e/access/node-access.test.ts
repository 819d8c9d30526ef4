import { connect } from "@baton/client";
import { enrol } from "@baton/executor";
import { Blobs, formatToken, linkProtocol, NodeProfile, routes, subjects } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { CoordinatorHttp } from "../../../services/executor/src/link/http.ts";
import { dialNats } from "../../../services/executor/src/link/nats.ts";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { codeOf, linkAs } from "../../support/link.ts";
import { startProxy } from "../../support/servers/proxy.ts";
import { bash, begin, runTurn } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: [] }, externalNats: true });
});
afterAll(() => cluster.stop());

/** A real member of the cluster, played by the test. It allows too little to be given any session. */
async function member(name: string) {
  await enrol({ home: cluster.homeOf(name), token: (await cluster.client.api.nodes.invite({})).token, name });
  const link = linkAs(cluster, name);
  onTestFinished(link.close);
  const profile = NodeProfile.create({ slots: 1, maxPermissions: "read-only", capabilities: [linkProtocol] });
  const { natsJwt, natsJwtLifeMs } = await link.call("startBoot", { boot: 1, profile });
  const credential = { jwt: natsJwt, lifeMs: natsJwtLifeMs };
  const login = { identity: link.identity, credential, renew: async () => credential, clock: systemClock };
  const dial = async () => {
    const nats = await dialNats({ ...login, http: link.http, natsUrl: cluster.proxiesOf("coordinator")[0]?.url });
    onTestFinished(() => nats.close());
    return nats;
  };
  return { ...link, login, dial };
}

test("a node reaches only the sessions that it holds", async () => {
  cluster.model.script = () => ({ calls: [bash("sleep 600")] });
  const window = await begin(cluster.client, "go");
  const last = await window.seen("call_started");
  const { sessionId, epoch } = last;
  const [holder, other] = [linkAs(cluster, "a"), await member("other")];
  onTestFinished(holder.close);
  const noBlobs = Blobs.encode({ blobs: [] }).finish();
  const reach = ({ call, http }: typeof holder) =>
    Promise.all(
      [
        call("claim", { sessionId, epoch }),
        call("readLog", { holding: { sessionId, epoch }, after: 0 }),
        call("readRoot", { sessionId, tree: "current" }),
        http.post(routes.getBlobs(sessionId), noBlobs),
        http.post(routes.putBlobs(sessionId), noBlobs),
      ].map(codeOf),
    );

  expect(await reach(holder)).toEqual(Array(5).fill("ok"));
  expect(await reach(other)).toEqual(Array(5).fill("not_held"));
  expect(await other.appendAfter(last, epoch)).toBe("fenced");
  const asClient = connect({ token: formatToken({ url: cluster.url, secret: other.identity.secret }) });
  onTestFinished(() => asClient.close());
  await expect(asClient.api.sessions.read({ sessionId })).rejects.toMatchObject({
    code: expect.stringMatching(/^(forbidden|unauthenticated)$/),
  });

  const nats = await other.dial();
  const holderId = holder.identity.nodeId;
  for (const subject of [subjects.notices(holderId), subjects.live(holderId), subjects.commits, ">"])
    await expect(nats.subscribe(subject)[Symbol.asyncIterator]().next()).rejects.toThrow("Permissions Violation");
  await expect(nats.request(subjects.heartbeat(holderId), "", { timeout: 30_000 })).rejects.toThrow(
    "Permissions Violation",
  );

  await window.send("/stop");
  await window.seen("done");
  expect(await reach(holder)).toEqual(Array(5).fill("not_held"));
  expect(window.all("notice")).toEqual([]);
});

test("a removed node stays out after NATS loses its state, before and after a coordinator is back", async () => {
  const [removed, kept] = [await member("removed"), await member("kept")];
  const connection = await removed.dial();
  await connection.close();
  await cluster.client.api.nodes.remove({ name: "removed" });

  await cluster.freeze("coordinator");
  await cluster.restart("nats");
  await expect(removed.dial()).rejects.toThrow(/Authorization|timeout/i);
  await cluster.thaw("coordinator");
  await eventually(kept.dial);
  await expect(removed.dial()).rejects.toThrow(/Authorization/i);

  expect(await codeOf(removed.call("startBoot", { boot: 2, profile: NodeProfile.create() }))).toBe("forbidden");
  cluster.model.script = () => "Done.";
  expect((await runTurn(cluster.client, "go")).at(-1)).toMatchObject({ reason: "completed", node: "a" });
});

test("a node drops a silent connection that has unsent bytes, and dials the next coordinator", async () => {
  const { identity, login } = await member("roaming");
  const proxy = await startProxy([cluster.url]);
  const http = new CoordinatorHttp([proxy.url, cluster.url], identity);
  const nats = await dialNats({ ...login, http });
  onTestFinished(() => nats.close().then(proxy.stop));
  proxy.cutOff();
  for (let n = 0; n < 40; n++) nats.publish(subjects.live(identity.nodeId), new Uint8Array(900_000));

  const statuses = nats.status();
  http.giveUpOn(proxy.url);
  await nats.reconnect();
  for await (const { type } of statuses) if (type === "reconnect") break;
  await expect(nats.flush()).resolves.toBeUndefined();
});

test("status fails while the database or NATS is away, and says which", async () => {
  const status = async () => {
    const { code, stdout } = await cluster.baton(["status", "--json"]);
    const { database, nats } = JSON.parse(stdout);
    return [code, database.ok, nats.ok];
  };
  await expect.poll(status, { timeout: 30_000 }).toEqual([0, true, true]);
  const [, toPostgres] = cluster.proxiesOf("coordinator");
  toPostgres?.tap((bytes, _, connection) => connection.destroy() && bytes.subarray(0, 0));
  expect(await status()).toEqual([1, false, true]);
  toPostgres?.tap();
  await cluster.kill("nats");
  await expect.poll(status, { timeout: 30_000 }).toEqual([1, true, false]);
});
