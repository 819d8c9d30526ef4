import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { parseArchive } from "@baton/protocol";
import type postgres from "postgres";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { type Cluster, startCluster } from "../../support/cluster.ts";
import { eventually } from "../../support/eventually.ts";
import { steps } from "../../support/model/model.ts";
import { inspect } from "../../support/servers/postgres.ts";
import { bash, begin, gate, ofType, runTurn, write } from "../../support/sessions.ts";

let cluster: Cluster;
let sql: postgres.Sql;
beforeAll(async () => {
  cluster = await startCluster({ nodes: { laptop: ["--kind", "local"], server: [] } });
  sql = inspect(cluster.databaseUrl);
});
afterAll(async () => {
  await sql.end();
  await cluster.stop();
});

const onLaptop = { placement: { node: "laptop" } };
const titles = async (request: object) =>
  (await cluster.client.api.sessions.list(request)).sessions.map(({ title }) => title);
const snapshotPath = (id: string) => join(cluster.homeOf("laptop"), "snapshots", `${id}.json`);
const snapshotOf = (id: string) => parseArchive(readFileSync(snapshotPath(id), "utf8"), "snapshot");

test("origin is the platform, else the kind of the node that ran it, else of the node asked for", async () => {
  cluster.model.script = () => "ok";
  const origin = async (request: object) => (await cluster.client.create(request)).origin;
  expect([
    await origin({}),
    await origin({ placement: { node: "server" } }),
    await origin({ platform: "telegram" }),
  ]).toEqual(["local", "server", "platform"]);
  const window = await begin(cluster.client, "go");
  expect(await window.becomes("idle")).toMatchObject({ node: "server", origin: "server" });
  await window.send("/move laptop");
  await window.becomes(({ origin }) => origin === "local");
});

test("sessions are found by title in any letter case and script, pinned first, and paged", async () => {
  const ids: string[] = [];
  for (const title of ["Rulează TESTELE", "部署到服务器", "Straße 100%", "ȘTERGE jurnalul"]) {
    ids.push((await cluster.client.create({ title, folder: "work" })).id);
  }
  expect(await titles({ search: "șterge" })).toEqual(["ȘTERGE jurnalul"]);
  expect(await titles({ search: "RULEAZĂ t".normalize("NFD") })).toEqual(["Rulează TESTELE"]);
  expect(await titles({ search: "服务" })).toEqual(["部署到服务器"]);
  expect(await titles({ search: "%" })).toEqual(["Straße 100%"]);
  expect(await titles({ search: "STRASSE" })).toEqual(["Straße 100%"]);

  await cluster.client.act(ids[1] as string, { $case: "update", value: { pinned: true } });
  const first = await cluster.client.api.sessions.list({ folder: "work", limit: 3 });
  const second = await cluster.client.api.sessions.list({ folder: "work", limit: 3, cursor: first.nextCursor });
  expect([...first.sessions, ...second.sessions].map(({ id }) => ids.indexOf(id))).toEqual([1, 3, 2, 0]);
  expect(second.nextCursor).toBe("");
});

test("the log can be read in pages from either end", async () => {
  cluster.model.script = ({ round }) => (round < 5 ? { calls: [write("f", `${round}`.repeat(400_000))] } : "ok");
  const records = (await runTurn(cluster.client, "go")).filter(({ seq }) => seq > 0);
  const sessionId = records[0]?.sessionId;
  const seqs: number[] = [];
  let pages = 0;
  for (let before = records.length + 1; before > 1; before = seqs[0] as number, pages++) {
    seqs.unshift(...(await cluster.client.api.sessions.read({ sessionId, before })).events.map(({ seq }) => seq));
  }
  expect(seqs).toEqual(records.map(({ seq }) => seq));
  expect(pages).toBeGreaterThan(1);
});

test("a delete removes everything for good, on a node that was offline too", async () => {
  cluster.model.script = steps({ calls: [write("secret", "x"), bash("yes | head -c 3000000")] }, "ok");
  const window = await begin(cluster.client, "go", onLaptop);
  await window.becomes("idle");
  const { id } = window;
  await eventually(() => snapshotOf(id).records.length === window.records.length);
  const kept = readFileSync(snapshotPath(id));
  const leftOnLaptop = () =>
    readdirSync(cluster.homeOf("laptop"), { recursive: true }).filter((path) => path.includes(id));
  expect(leftOnLaptop().length).toBeGreaterThan(2);

  await cluster.kill("laptop");
  await cluster.client.api.sessions.delete({ sessionId: id });
  await expect(window.seen("done", 2)).rejects.toThrow("deleted");
  await cluster.restart("laptop");
  await eventually(() => leftOnLaptop().length === 0);
  await eventually(async () => (await sql`select from purges where session_id = ${id}`).length === 0);
  const tables = await sql`select table_name from information_schema.columns where column_name = 'session_id'`;
  for (const { table_name } of tables)
    await eventually(async () => (await sql`select from ${sql(table_name)} where session_id = ${id}`).length === 0);

  writeFileSync(snapshotPath(id), kept);
  await expect(cluster.client.create({ resumeSessionId: id })).rejects.toThrow("deleted");
});

test("usage is kept by session and by day, and a cost limit ends the turn", async () => {
  const provider = { ...cluster.model.config.providers.scripted, prices: { test: { input: 1000, output: 10_000 } } };
  cluster.options.config = { providers: { priced: provider } };
  await cluster.join("priced");
  cluster.options.config = {};
  cluster.model.script = ({ round }) => ({ calls: [write("f", `${round}`)] });
  const events = await runTurn(cluster.client, "go", { settings: { model: "priced/test", maxCostUsd: 0.5 } });
  expect(ofType(events, "error")).toMatchObject([{ code: "max_cost", node: "priced" }]);
  const { rows } = await cluster.client.api.sessions.usage({ sessionId: events[0]?.sessionId });
  expect(rows).toMatchObject([
    { model: "priced/test", node: "priced", usage: { inputTokens: 300, costUsd: expect.closeTo(0.6) } },
  ]);
  const unpriced = await runTurn(cluster.client, "go", { settings: { maxCostUsd: 0.5 } });
  expect(ofType(unpriced, "error")[0]?.message).toContain("cost is unknown");
  await cluster.client.api.nodes.remove({ name: "priced" });
});

describe("snapshots", () => {
  /** As if the registry had been lost, or restored from an older backup. */
  async function forget(id: string) {
    for (const table of ["log", "receipts", "trees", "grants"])
      await sql`delete from ${sql(table)} where session_id = ${id}`;
    await sql`delete from sessions where id = ${id}`;
  }

  test("a local node saves after each tool round, and resumeSessionId restores what the registry lost", async () => {
    const dir = cluster.directory();
    const held = gate();
    cluster.model.script = steps({ calls: [write("f", "1")] }, { text: "ok", hold: held.opened });
    const window = await begin(cluster.client, "remember 42", { workspace: { kind: "fixed", node: "laptop", dir } });
    await eventually(() => snapshotOf(window.id).records.at(-1)?.type === "tool_result");
    const midTurn = readFileSync(snapshotPath(window.id));
    held.open();
    await window.becomes("idle");
    await eventually(() => snapshotOf(window.id).records.length === window.records.length);
    expect(snapshotOf(window.id).records).toEqual(window.records);

    window.close();
    await forget(window.id);
    writeFileSync(snapshotPath(window.id), midTurn);
    cluster.model.script = steps({ calls: [bash("cat f")] }, "ok");
    const events = await runTurn(cluster.client, "again", { resumeSessionId: window.id });
    expect(events.at(-1)).toMatchObject({ reason: "completed", turn: 2, node: "laptop" });
    expect(ofType(events, "tool_result")[0]?.output).toBe("1");
    expect(cluster.model.requests.at(-1)?.messages[0]?.text).toBe("remember 42");
    expect(ofType((await cluster.client.archive(window.id)).records, "error")).toMatchObject([{ code: "restored" }]);
  });

  test("a restored scratch session keeps the files that its node has", async () => {
    cluster.model.script = steps({ calls: [write("f", "mine")] }, "ok");
    const id = (await runTurn(cluster.client, "go", onLaptop))[0]?.sessionId as string;
    await eventually(() => snapshotOf(id).records.at(-1)?.type === "done");
    await forget(id);
    cluster.model.script = steps({ calls: [bash("cat f")] }, "ok");
    expect(ofType(await runTurn(cluster.client, "again", { resumeSessionId: id }), "tool_result")[0]?.output).toBe(
      "mine",
    );
    const tree = await cluster.client.tree(id, "current");
    expect(`${Buffer.from((await cluster.client.blobs(id).get(tree.get("f")?.chunks ?? []))[0] ?? [])}`).toBe("mine");
  });

  test("a save that hangs holds up no turn, and leaves the last snapshot whole", async () => {
    cluster.model.script = steps({ calls: [write("f", "1")] }, "ok");
    const id = (await runTurn(cluster.client, "go", onLaptop))[0]?.sessionId as string;
    await eventually(() => snapshotOf(id).records.at(-1)?.type === "done");
    const saved = readFileSync(snapshotPath(id), "utf8");
    // A pipe can't be opened for writing until it has a reader.
    const temporary = `${snapshotPath(id)}.tmp`;
    execFileSync("mkfifo", [temporary]);
    expect((await runTurn(cluster.client, "again", { resumeSessionId: id })).at(-1)).toMatchObject({
      reason: "completed",
    });
    expect(readFileSync(snapshotPath(id), "utf8")).toBe(saved);
    const pipe = await open(temporary);
    rmSync(temporary, { force: true });
    await pipe.readFile().finally(() => pipe.close());
    // That save has failed, so the next turn writes the file afresh.
    const { seq } = (await runTurn(cluster.client, "once more", { resumeSessionId: id })).at(-1) ?? {};
    await eventually(() => snapshotOf(id).records.length === seq);
  });

  test("a damaged snapshot is named, and nothing is overwritten", async () => {
    const id = "0123456789abcdef0123";
    mkdirSync(join(snapshotPath(id), ".."), { recursive: true });
    writeFileSync(snapshotPath(id), '{"format":"baton-session","ver');
    await expect(runTurn(cluster.client, "go", { resumeSessionId: id })).rejects.toThrow(
      `${snapshotPath(id)} is damaged`,
    );
    expect(readFileSync(snapshotPath(id), "utf8")).toBe('{"format":"baton-session","ver');
    await expect(runTurn(cluster.client, "go", { resumeSessionId: "f".repeat(20) })).rejects.toThrow(
      "There is no session",
    );
  });

  test("`manual` saves only on /snapshot, `every_round` after each reply, and a server keeps none", async () => {
    for (const strategy of ["manual", "every_round"]) {
      cluster.options.config = { snapshots: { strategy } };
      await cluster.join(strategy, ["--kind", "local"]);
    }
    const pathOn = (node: string, id: string) => join(cluster.homeOf(node), "snapshots", `${id}.json`);
    cluster.model.script = steps({ calls: [bash("sleep 60")] });
    const eager = await begin(cluster.client, "go", { placement: { node: "every_round" } });
    await eventually(() => readFileSync(pathOn("every_round", eager.id), "utf8").includes("tool_use_start"));
    await eager.send("/stop");

    cluster.model.script = steps({ calls: [write("f", "1")] }, "ok");
    const manual = await begin(cluster.client, "go", { placement: { node: "manual" } });
    await manual.becomes("idle");
    expect(existsSync(pathOn("manual", manual.id))).toBe(false);
    await manual.send("/snapshot");
    expect((await manual.seen("notice")).message).toContain(pathOn("manual", manual.id));
    expect(existsSync(pathOn("manual", manual.id))).toBe(true);

    const remote = await begin(cluster.client, "go", { placement: { node: "server" } });
    await remote.becomes("idle");
    await expect(remote.send("/snapshot")).rejects.toThrow("Only local nodes");
  });
});
