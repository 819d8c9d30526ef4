import { once } from "node:events";
import { readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { enrol } from "@baton/executor";
import { encode, Numbered, routes } from "@baton/protocol";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { linkAs } from "../../support/link.ts";
import { steps } from "../../support/model/model.ts";
import { bash, runTurn } from "../../support/sessions.ts";

let cluster: Cluster;
let appendsByNats = 0;
const sockets = new Set<Socket>();
let toNode = (bytes: Buffer, _socket: Socket) => bytes;

beforeAll(async () => {
  cluster = await startCluster({ nodes: {}, externalNats: true });
  cluster.proxiesOf("coordinator")[0]?.tap((bytes) => {
    if (/MSG baton\.\S+\.append /.test(bytes.toString("latin1"))) appendsByNats++;
    return bytes;
  });
  await cluster.join("a");
  cluster.proxiesOf("a")[0]?.tap((bytes, fromClient, connection) => {
    // Only this socket is pinged: the frame is the opcode, an empty masked payload's length, and the mask.
    if (fromClient && bytes.length === 6 && bytes[0] === 0x89) sockets.add(connection);
    return !fromClient && sockets.has(connection) ? toNode(bytes, connection) : bytes;
  });
});
afterAll(() => cluster.stop());

const socketIsOpen = () => eventually(() => [...sockets].some(({ destroyed }) => !destroyed));

async function runCommandOnce() {
  const marks = join(cluster.directory(), "marks");
  cluster.model.script = steps({ calls: [bash(`echo ran >> ${marks}`)] }, "Done.");
  appendsByNats = 0;
  const events = await runTurn(cluster.client, "go");
  expect(events.at(-1)).toMatchObject({ type: "done", reason: "completed" });
  expect(events.filter(({ type }) => type === "node_changed")).toHaveLength(1);
  expect(readFileSync(marks, "utf8")).toBe("ran\n");
}

test.each([
  ["breaks", (socket: Socket) => socket.destroy()],
  ["goes silent", () => {}],
])("when the socket %s after a commit, NATS carries the append again, and a new socket follows", async (_, fail) => {
  await socketIsOpen();
  const [first] = [...sockets].filter(({ destroyed }) => !destroyed);
  toNode = (bytes, socket) => {
    const isReply = bytes[0] === 0x82;
    if (socket !== first || !isReply) return bytes;
    fail(socket);
    return Buffer.alloc(0);
  };
  await runCommandOnce();
  expect(appendsByNats).toBeGreaterThan(0);

  await eventually(() => first?.destroyed);
  // On a loaded machine a slow commit may cost the new socket its life too.
  for (let tries = 0; tries < 5 && appendsByNats > 0; tries++) await socketIsOpen().then(runCommandOnce);
  expect(appendsByNats).toBe(0);
});

/** The socket of a node that is played by the test, once it has answered an empty batch. */
async function socketOf(name: string) {
  await enrol({ home: cluster.homeOf(name), token: (await cluster.client.api.nodes.invite({})).token, name });
  const { http, close } = linkAs(cluster, name);
  onTestFinished(close);
  const socket = http.dial(routes.appends);
  onTestFinished(() => socket.terminate());
  await once(socket, "open");
  const ask = () => socket.send(encode(Numbered, { id: 7, body: new Uint8Array() }));
  ask();
  expect(Numbered.decode((await once(socket, "message"))[0]).id).toBe(7);
  return { socket, ask, closed: once(socket, "close") };
}

test("the coordinator ends a socket at a malformed message", async () => {
  const { socket, closed } = await socketOf("garbled");
  socket.send(Buffer.from([0xff, 0xff]));
  await closed;
  await runCommandOnce();
});

test("the coordinator ends the socket of a node that is removed", async () => {
  const { socket, closed } = await socketOf("removed");
  await cluster.client.api.nodes.remove({ name: "removed" });
  await closed;
  expect(socket.readyState).toBe(socket.CLOSED);
});

test("a coordinator without NATS takes no append, since it could tell nobody", async () => {
  const { socket, ask, closed } = await socketOf("stranded");
  await cluster.kill("nats");
  await eventually(async () => !(await cluster.client.api.cluster.status()).nats?.ok);
  ask();
  expect(await Promise.race([closed.then(() => "closed"), once(socket, "message")])).toBe("closed");
});
