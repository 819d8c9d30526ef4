import { cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { enrol } from "@baton/executor";
import type { Event } from "@baton/protocol";
import type postgres from "postgres";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { steps } from "../../support/model/model.ts";
import { inspect } from "../../support/servers/postgres.ts";
import { bash, begin, gate, ofType, read, runTurn, write } from "../../support/sessions.ts";

const poolSize = 2;
let cluster: Cluster;
let sql: postgres.Sql;

beforeAll(async () => {
  // No lease lapses during these tests, so none can be what rescues a session.
  const config = { cluster: { lease_seconds: 600 } };
  cluster = await startCluster({ nodes: { a: ["--slots", "16"] }, config, env: { PGMAX: String(poolSize) } });
  sql = inspect(cluster.databaseUrl);
});
afterAll(async () => {
  await sql.end();
  await cluster.stop();
});

/** Turns with checkpoints, among transactions that roll back: one that shared a connection would undo its neighbour. */
async function crowd({ client, model, url }: Cluster) {
  model.script = ({ prompt, round, results }) =>
    [{ calls: [write("mine", prompt), read("mine")] }, `${results[1]}`][round] ?? "";
  const { token } = await client.api.nodes.invite({ uses: 100 });
  const enrolTwice = (n: number) =>
    enrol({ home: join(cluster.root, `twin-${n}-${new URL(url).port}`), token, name: "twin" });
  await enrolTwice(-1);
  const turns = Array.from({ length: 40 }, async (_, n) => {
    const [events] = await Promise.all([
      runTurn(client, `session ${n}.`),
      expect(enrolTwice(n)).rejects.toMatchObject({ code: "conflict" }),
    ]);
    const { records } = await client.archive(events[0]?.sessionId ?? "");
    expect(records).toEqual(events.filter(({ seq }) => seq > 0));
    expect(ofType(records, "assistant_message").at(-1)?.text).toContain(`session ${n}.`);
  });
  await Promise.all(turns);
}

test("many transactions share a pool of two connections", async () => {
  await crowd(cluster);
  const connections =
    await sql`select from pg_stat_activity where datname = current_database() and application_name = 'baton'`;
  expect(connections.count).toBe(poolSize);
});

test("many transactions share the embedded database's one connection", async () => {
  const embedded = await startCluster({ embedded: true });
  onTestFinished(() => embedded.stop());
  await crowd(embedded);
});

test("twice the rounds store and send twice the bytes", async () => {
  let rounds = 0;
  cluster.model.script = () => {
    cluster.model.requests.length = 0;
    const tasks = [{ text: `Round ${++rounds}`, status: "done" }];
    return rounds % 500 === 0 ? "Done." : { calls: [{ name: "update_tasks", input: { tasks } }] };
  };
  const tables = await sql`select tablename from pg_tables where schemaname = 'baton'`;
  const storedBytes = async () => {
    const sizes = tables.map(
      ({ tablename }) => sql`select sum(length(t::text))::int as bytes from ${sql(tablename)} t`,
    );
    return (await Promise.all(sizes)).reduce((sum, [row]) => sum + (row?.bytes ?? 0), 0);
  };
  // A provider is sent the whole history each round, so what goes to the relay doesn't count.
  let sentBytes = 0;
  const relaying = new Set<unknown>();
  const [link] = cluster.proxiesOf("a");
  link?.tap((bytes, _, connection) => {
    if (bytes.includes("POST /relay/")) relaying.add(connection);
    if (!relaying.has(connection)) sentBytes += bytes.length;
    return bytes;
  });
  onTestFinished(() => link?.tap());
  const before = await storedBytes();
  const [first] = await runTurn(cluster.client, "go", { settings: { maxRounds: 500 } });
  const after500 = (await storedBytes()) - before;
  const sentAfter500 = sentBytes;
  await runTurn(cluster.client, "go on", { resumeSessionId: first?.sessionId });
  const after1000 = (await storedBytes()) - before;

  expect(rounds).toBe(1000);
  expect(after1000 / after500).toBeCloseTo(2, 1);
  expect(sentBytes / sentAfter500).toBeCloseTo(2, 0);
}, 180_000);

test("a watcher that stops reading holds nobody up, and then gets every record once", async () => {
  cluster.model.script = () => "Done.";
  const window = await begin(cluster.client, "");
  const slow = cluster.client.watch(window.id);
  await slow.next();
  for (let turn = 1; turn <= 40; turn++) {
    await window.send(`${turn} ${"x".repeat(400_000)}`);
    await window.seen("done", turn);
    cluster.model.requests.length = 0;
  }

  const events: Event[] = [];
  for await (const event of slow) if (events.push(event) && event.seq === window.records.length) break;
  expect(events.filter(({ seq }) => seq > 0)).toEqual(window.records);
  // Its backlog was dropped, and with it the live events that the log doesn't have.
  expect(ofType(events, "text_delta").length).toBeLessThan(window.all("text_delta").length);
});

test("a node whose append is turned away by a proxy has the session recovered", async () => {
  const [link] = cluster.proxiesOf("a");
  link?.tap((bytes) => {
    if (!bytes.includes("POST /link/append")) return bytes;
    link.tap();
    return Buffer.from(bytes.toString("latin1").replace("/link/append", "/link/absent"), "latin1");
  });
  cluster.model.script = () => "Too long for NATS. ".repeat(15_000);
  const window = await begin(cluster.client, "go");
  expect(await window.seen("done")).toMatchObject({ reason: "completed" });
  expect(window.all("node_changed").map(({ reason }) => reason)).toEqual(["placed", "failover"]);
});

test("a stop between turns doesn't end the turn of a prompt that follows it", async () => {
  const compacting = gate();
  cluster.model.script = ({ tools }) => {
    if (tools.length > 0) return "Done.";
    compacting.open();
    return { hold: gate().opened };
  };
  const window = await begin(cluster.client, "first");
  await window.seen("done");
  await window.send("/compact");
  await compacting.opened;
  await cluster.freeze("a");
  await window.send("/stop");
  await window.send("second");
  await cluster.thaw("a");
  expect(await window.seen("done", 2)).toMatchObject({ reason: "completed" });
});

test("a node restarted within its lease recovers at once, and its frozen old boot can write nothing", async () => {
  const held = gate();
  const dir = cluster.directory();
  cluster.model.script = () => ({ text: "Old boot", hold: held.opened, calls: [bash("touch stale")] });
  const window = await begin(cluster.client, "go", { workspace: { kind: "fixed", node: "a", dir } });
  await window.seen("text_delta");
  await cluster.freeze("a");
  held.open();

  // The frozen process keeps its home locked, so the new boot has a copy, as a restored machine would.
  cluster.model.script = steps("New boot");
  cpSync(cluster.homeOf("a"), cluster.homeOf("restored"), { recursive: true });
  cluster.spawn(["join"], { home: cluster.homeOf("restored") });
  await window.seen("done");
  await cluster.thaw("a");
  await cluster.process("a").waitFor("A later start of this node has taken over");
  await cluster.process("a").result;

  const { records } = await cluster.client.archive(window.id);
  expect(ofType(records, "assistant_message")).toMatchObject([{ text: "New boot" }]);
  expect(readdirSync(dir)).toEqual([]);
  expect((await cluster.client.api.nodes.list()).nodes[0]).toMatchObject({ name: "a", state: "online" });
});
