import { existsSync, readFileSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect } from "@baton/client";
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import type { Tap } from "../../support/servers/proxy.ts";
import { bash, begin, gate, runTurn, Window, write } from "../../support/sessions.ts";

const leaseMs = 2000;
const coordinators = ["coordinator", "coordinator-2"];
let cluster: Cluster;
let second: Client;

beforeAll(async () => {
  const config = { cluster: { lease_seconds: leaseMs / 1000 } };
  cluster = await startCluster({ nodes: {}, coordinators: 2, config });
  // These nodes call the model themselves: their proxies would hand a relayed request to a frozen coordinator too.
  Object.assign(config, cluster.model.config);
  await Promise.all(["a", "b"].map((name) => cluster.join(name)));
  second = connect({ token: cluster.token, url: cluster.urls[1] });
});
beforeEach(() =>
  eventually(async () => (await cluster.client.api.nodes.list()).nodes.every(({ state }) => state === "online")),
);
afterAll(() => {
  second.close();
  return cluster.stop();
});

/** With nowhere else to go, a session stays put even if load makes a lease lapse. */
const onlyOnA = { placement: { node: "a" } };

function tap(link: "nats" | "postgres", names: string[], through: Tap) {
  for (const name of names) {
    const proxy = cluster.proxiesOf(name)[link === "nats" ? 0 : 1];
    proxy?.tap(through);
    onTestFinished(() => proxy?.tap());
  }
}

/** Records go to Postgres as bytes or as hex. */
const carries = (bytes: Buffer, text: string) =>
  bytes.includes(text) || bytes.includes(Buffer.from(text).toString("hex"));
const nothing = Buffer.alloc(0);

test("when the reply to a commit is lost, the prompt, the call and the ending are each stored once", async () => {
  const marks = join(cluster.directory(), "marks");
  const texts = new Set(["the prompt", "the-call", "the ending"]);
  const doomed = new Set<Socket>();
  let lost = 0;
  tap("postgres", coordinators, (bytes, fromClient, connection) => {
    for (const text of texts) if (fromClient && carries(bytes, text) && texts.delete(text)) doomed.add(connection);
    // ReadyForQuery, outside any transaction.
    if (fromClient || !bytes.includes("Z\0\0\0\x05I") || !doomed.delete(connection)) return bytes;
    lost++;
    connection.destroy();
    return nothing;
  });
  cluster.model.script = steps({ calls: [bash(`echo the-call >> ${marks}`)] }, "the ending");
  const window = await begin(cluster.client, "the prompt", onlyOnA);
  await window.seen("done");
  await window.becomes("idle");

  expect(lost).toBe(3);
  expect(readFileSync(marks, "utf8")).toBe("the-call\n");
  expect(window.all("user_message")).toHaveLength(1);
  expect(window.all("tool_result")).toMatchObject([{ status: "success" }]);
  expect(window.all("assistant_message").map(({ text }) => text)).toEqual(["", "the ending"]);
});

test("with every wake-up lost, a prompt and a stop reach the node, and the log reaches a watcher", async () => {
  const misdirected = new Set<string>();
  tap("nats", coordinators, (bytes) => {
    const text = bytes.toString("latin1").replace(/(PUB baton\.\S+\.)(notices|commits) /g, (_, start, subject) => {
      misdirected.add(subject);
      return `${start}nowhere `;
    });
    return Buffer.from(text, "latin1");
  });
  cluster.model.script = () => ({ calls: [bash("sleep 600")] });
  const window = await begin(cluster.client, "", onlyOnA);
  const other = new Window(second, window.id);
  onTestFinished(() => other.close());
  await other.seen("session_updated");
  await window.send("go");
  await other.seen("call_started");
  await window.send("/stop");

  expect(await other.seen("done")).toMatchObject({ reason: "stopped" });
  await window.seen("done");
  expect(other.records).toEqual(window.records);
  expect(misdirected).toEqual(new Set(["notices", "commits"]));
});

test.each([
  ["between two statements", (bytes: Buffer) => bytes],
  ["half way through a statement", (bytes: Buffer) => bytes.subarray(0, -10)],
])("a coordinator that freezes in a transaction, %s, blocks nobody", async (when, sentOf) => {
  cluster.model.script = () => "Done.";
  const window = await begin(cluster.client, "", onlyOnA);
  const frozen = gate();
  let stuck: Socket | undefined;
  tap("postgres", ["coordinator"], (bytes, fromClient, connection) => {
    if (connection === stuck) return nothing;
    if (stuck || !fromClient || !carries(bytes, when)) return bytes;
    stuck = connection;
    void cluster.freeze("coordinator").then(frozen.open);
    return sentOf(bytes);
  });
  const thaw = () => {
    stuck?.destroy();
    return cluster.thaw("coordinator");
  };
  onTestFinished(thaw);
  const sending = window.send(when);
  await frozen.opened;

  expect((await runTurn(second, "meanwhile")).at(-1)).toMatchObject({ type: "done", reason: "completed" });
  await thaw();
  await sending;
  await window.seen("done");
  expect(window.all("user_message")).toMatchObject([{ text: when }]);
});

test("coordinators that were frozen give every node a whole lease before they expire it", async () => {
  await Promise.all(coordinators.map(cluster.freeze));
  await cluster.cutOff("a");
  await sleep(1.5 * leaseMs);
  const thawedAtMs = Date.now();
  await Promise.all(coordinators.map(cluster.thaw));

  await eventually(async () => (await cluster.client.api.nodes.list()).nodes[0]?.state === "offline");
  expect(Date.now() - thawedAtMs).toBeGreaterThanOrEqual(leaseMs);
  await cluster.heal("a");
});

test("a laptop that sleeps just as a call may start wakes, reconnects, and doesn't start it", async () => {
  const stale = join(cluster.directory(), "stale");
  const window = await begin(cluster.client, "", { placement: { preferNode: "a" } });
  const asleep = gate();
  let laptop = "";
  cluster.model.script = ({ prompt, round }) =>
    prompt === "go" && round === 0 ? { calls: [bash(`touch ${stale}`)] } : "Done.";
  tap("postgres", coordinators, (bytes, fromClient) => {
    if (laptop || !fromClient || !carries(bytes, stale)) return bytes;
    // It falls asleep with `call_started` on its way to be stored, and the answer waits in its socket.
    laptop = window.all("node_changed").at(-1)?.node ?? "a";
    void cluster.freeze(laptop).then(asleep.open);
    return bytes;
  });
  await window.send("go");
  await asleep.opened;
  await window.seen("done");
  // No connection that it had outlives the night.
  await cluster.restart("nats");
  await cluster.thaw(laptop);

  expect((await runTurn(cluster.client, "morning", { placement: { node: laptop } })).at(-1)).toMatchObject({
    reason: "completed",
    node: laptop,
  });
  expect(window.all("tool_result")).toMatchObject([{ status: "unknown" }]);
  expect(existsSync(stale)).toBe(false);
});

test("heartbeats go on while `yes` runs, and what it prints is capped", async () => {
  cluster.model.script = () => ({ calls: [bash("yes")] });
  const window = await begin(cluster.client, "go", onlyOnA);
  await window.seen("tool_output");
  const beats = new Set<number | undefined>();
  await eventually(async () => beats.add((await cluster.client.api.nodes.list()).nodes[0]?.lastSeenMs).size > 5);
  expect(window.all("tool_result")).toEqual([]);
  await window.becomes("running");
  await window.send("/stop");
  await window.seen("done");
  expect(JSON.stringify(window.events).length).toBeLessThan(1_000_000);
});

test("what a command did before its session was taken away is in the next checkpoint on that node", async () => {
  cluster.model.script = ({ prompt, round }) => {
    if (round > 0) return "Done.";
    // A workspace's first checkpoint looks at every file anyway, so one comes before the command.
    const first = [write("first", ""), bash("touch half; echo started; sleep 600")];
    return { calls: prompt === "go" ? first : [write("next", "")] };
  };
  const window = await begin(cluster.client, "go", onlyOnA);
  await window.prints("started");
  await cluster.cutOff("a");
  await window.becomes("waiting");
  await window.send("/stop");
  await window.seen("done");
  await cluster.heal("a");
  await window.send("again");
  await window.seen("done", 2);
  expect([...(await cluster.client.tree(window.id, "current")).keys()].sort()).toEqual(["first", "half", "next"]);
});

test("a coordinator that has lost its database leaves heartbeats to the one that has not", async () => {
  tap("postgres", ["coordinator"], (_, __, connection) => {
    connection.destroy();
    return nothing;
  });
  let failures = 0;
  tap("nats", ["coordinator"], (bytes, fromClient) => {
    if (fromClient && bytes.includes("unavailable")) failures++;
    return bytes;
  });
  const beats = new Set<number | undefined>();
  await eventually(async () => beats.add((await second.api.nodes.list()).nodes[0]?.lastSeenMs).size > 8);
  expect(failures).toBe(0);
});
