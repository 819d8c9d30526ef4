// Releases side by side. The other release is played by hand, since only this one is built here.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { enrol } from "@baton/executor";
import {
  Append,
  encodeEvents,
  HeartbeatRequest,
  linkProtocol,
  NodeProfile,
  parseArchive,
  routes,
  subjects,
  WireEvent,
} from "@baton/protocol";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { linkAs } from "../../support/link.ts";
import { begin, runTurn } from "../../support/sessions.ts";

let cluster: Cluster;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { a: [] }, externalNats: true, script: () => "Done." });
});
afterAll(() => cluster.stop());

async function enrolled(name: string) {
  await enrol({ home: cluster.homeOf(name), token: (await cluster.client.api.nodes.invite({})).token, name });
  const link = linkAs(cluster, name);
  onTestFinished(link.close);
  return link;
}

const field = (number: number, ...parts: Uint8Array[]) =>
  new BinaryWriter().tag(number, 2).bytes(Buffer.concat(parts)).finish();

test("records of a later release are stored, watched and exported as they came, and the session goes on", async () => {
  const later = await enrolled("later");
  const profile = NodeProfile.create({ slots: 1, maxPermissions: "full", capabilities: [linkProtocol] });
  await later.call("startBoot", { boot: 1, profile });
  const window = await begin(cluster.client, "go", { placement: { preferNode: "later" } });
  const { sessionId, node, epoch, turn } = await window.seen("user_message");
  const { head } = await cluster.client.api.sessions.get({ sessionId });
  const record = (seq: number, body: Uint8Array) => {
    const envelope = { sessionId, seq, node, epoch, turn, atMs: 1, body: undefined };
    return field(1, WireEvent.encode(envelope).finish(), body);
  };
  const unknownType = field(900, Buffer.from("new"));
  const doneForUnknownReason = field(19, Uint8Array.of(0x08, 77), field(900, Buffer.from("more")));
  const records = Buffer.concat([record(head + 1, unknownType), record(head + 2, doneForUnknownReason)]);
  const { results } = await later.call("append", { appends: [Append.create({ sessionId, epoch, records })] });
  expect(results).toEqual(["stored"]);
  await later.call("died", { boot: 1 });

  expect(await window.seen("done")).toMatchObject({ reason: "unrecognized_77" });
  expect((await runTurn(cluster.client, "again", { resumeSessionId: sessionId })).at(-1)).toMatchObject({
    reason: "completed",
    node: "a",
  });
  const exported = await cluster.baton(["session", "export", sessionId]);
  const kept = parseArchive(exported.stdout, "The export").records.slice(head, head + 2);
  expect(Buffer.from(encodeEvents(kept))).toEqual(records);
  for (const command of [
    ["session", "list"],
    ["trace", sessionId, "--turn", "1"],
    ["watch", sessionId, "--until-idle"],
  ])
    expect(await cluster.baton(command), command.join(" ")).toMatchObject({ code: 0 });
});

test("a notice that can't be decoded is dropped, and the node's next heartbeat makes up for it", async () => {
  const [toNats] = cluster.proxiesOf("coordinator");
  const from = cluster.process("a").output.length;
  toNats?.tap((bytes) => {
    const spoil = (_: string, head: string) => `${head}\xff\xff\xff\xff\xff\xff`;
    return Buffer.from(bytes.toString("latin1").replace(/(PUB \S+\.notices \d\d+\r\n).{6}/gs, spoil), "latin1");
  });
  onTestFinished(() => toNats?.tap());
  expect((await runTurn(cluster.client, "go")).at(-1)).toMatchObject({ reason: "completed", node: "a" });
  await cluster.process("a").waitFor("A NATS message was dropped", from);
});

test("a coordinator that NATS finds to be alone publishes no commits", async () => {
  const [toNats] = cluster.proxiesOf("coordinator");
  let sent = "";
  toNats?.tap((bytes, fromClient) => {
    if (fromClient) sent += bytes.toString("latin1");
    return bytes;
  });
  onTestFinished(() => toNats?.tap());
  await runTurn(cluster.client, "go");
  expect(sent).toContain(".notices ");
  expect(sent).not.toContain(subjects.commits);
});

test("a node of 0.1.0 is told that it is too old, with the codes at which it exits", async () => {
  const { http, call } = await enrolled("old");
  const message = expect.stringContaining("too old for its cluster");
  await expect(http.post(routes.link("hello"), new Uint8Array())).rejects.toMatchObject({ code: "conflict", message });
  await expect(call("heartbeat", HeartbeatRequest.create({ boot: 1 }))).rejects.toMatchObject({
    code: "forbidden",
    message,
  });
});

test("a node that meets a coordinator of 0.1.0 says so, and exits before it is given any session", async () => {
  await enrolled("early");
  const asked: string[] = [];
  const old = createServer(({ url = "" }, response) => {
    asked.push(url);
    response.writeHead(404).end(JSON.stringify({ code: "not_found", message: "The coordinator has no such call." }));
  });
  await once(old.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void old.close());
  const url = `http://127.0.0.1:${(old.address() as AddressInfo).port}`;
  expect(await cluster.baton(["join", "--url", url], { home: cluster.homeOf("early") })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("Upgrade the coordinators first"),
  });
  expect(asked).not.toContain(routes.link("hello"));
});
