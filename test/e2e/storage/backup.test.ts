import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import { openStore, Places, restoreBackup, type Store, writeBackup } from "@baton/coordinator";
import { version } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import { expect, onTestFinished, test } from "vitest";
import { connect } from "../../../services/coordinator/src/store/database/connect.ts";
import { migrate } from "../../../services/coordinator/src/store/database/migrate.ts";
import { eventually } from "../../support/eventually.ts";
import { migrationsDir, useMachines } from "../../support/machines.ts";
import { freePort } from "../../support/servers/ports.ts";
import { begin, ofType, runTurn, untilExists } from "../../support/sessions.ts";

const machines = useMachines();
const path = (name: string) => join(machines.root, name);

test("a running cluster goes to an embedded database and back, and its node's newer state is kept apart", async () => {
  const port = String(await freePort());
  const up = ["up", "--no-node", "--port", port];
  const first = await machines.start("first", [...up, "--database-url", await machines.database()]);
  const client = machines.client("first");
  await machines.start("laptop", ["join", (await client.api.nodes.invite({})).token, "--name=laptop", "--kind=local"]);
  const [{ sessionId } = { sessionId: "" }] = await runTurn(
    client,
    "echo old > note; head -c 3000000 /dev/urandom > large",
  );
  const resume = (prompt: string) => runTurn(client, prompt, { resumeSessionId: sessionId });
  const busy = await begin(client, untilExists(path("never")));
  await busy.seen("call_started");
  await busy.send("/queue touch queued");
  busy.close();

  await machines.output("first", ["backup", "one.gz"]);
  expect(statSync(path("one.gz")).mode & 0o777).toBe(0o600);
  const saved = await client.archive(sessionId);
  const lost = await resume("echo after-the-backup > note");
  const snapshots = join(machines.homeOf("laptop"), "snapshots");
  await eventually(() => readFileSync(join(snapshots, `${sessionId}.json`), "utf8").includes("after-the-backup"));
  await first.terminate();

  expect(await machines.output("second", ["restore", "one.gz"])).toMatch(/2 sessions.*1 open turn.*1 queue/s);
  const second = await machines.start("second", up);
  // The old token and the running node both carry on.
  expect((await eventually(() => client.archive(sessionId))).records).toEqual(saved.records);
  const { session, records } = await client.archive(busy.id);
  expect(session).toMatchObject({ state: "idle", queueHeld: true, queue: [{ text: "touch queued" }] });
  expect(records.slice(-3)).toMatchObject([{ status: "unknown" }, { code: "restored" }, { reason: "failed" }]);

  const asked = machines.model.requests.length;
  const turn = await resume("cat note; wc -c < large");
  expect(ofType(turn, "tool_result")[0]?.output).toMatch(/old\s+3000000/);
  expect(turn.at(-1)?.epoch).toBeGreaterThan(lost.at(-1)?.epoch as number);
  expect(JSON.stringify(machines.model.requests.slice(asked))).not.toContain("after-the-backup");
  const aside = join(machines.homeOf("laptop"), "workspaces", `${sessionId}.aside`);
  expect(readFileSync(join(aside, readdirSync(aside)[0] ?? "", "note"), "utf8")).toBe("after-the-backup\n");
  const kept = readdirSync(snapshots).find((name) => name.startsWith(`${sessionId}.before-restore`)) ?? "";
  expect(readFileSync(join(snapshots, kept), "utf8")).toContain("after-the-backup");

  await machines.output("second", ["backup", "two.gz"]);
  const latest = await client.archive(sessionId);
  await second.terminate();
  const database = await machines.database();
  await machines.output("third", ["restore", "two.gz", "--database-url", database]);
  // A new home on the machine that the backup knows by this name.
  await machines.start("third", ["up", "--port", "0", "--name", "laptop", "--database-url", database]);
  expect((await machines.client("third").archive(sessionId)).records).toEqual(latest.records);
  const run = ["run", "--session", sessionId, "wc -c < large"];
  expect(await machines.output("third", run)).toContain("3000000");
}, 120_000);

const placeOptions = () => ({ home: machines.root, storageUrl: undefined, env: {} });

async function* backupOf(store: Store) {
  const places = new Places(store, placeOptions());
  for await (const { bytes } of writeBackup({ store, places, clock: systemClock })) yield bytes;
}

async function filledStore() {
  const store = await openStore({ url: await machines.database(), migrationsDir });
  onTestFinished(store.close);
  const { sql } = store;
  await sql`insert into baton.rules values (${'bash(echo "é\\n",\r\n(x) {y} 😀)'}), ('')`;
  for (const size of [0, 5000, 1_000_000])
    await sql`insert into baton.blobs values ('a', ${`${size}`}, ${randomBytes(size)})`;
  await sql`insert into baton.deleted_sessions select generate_series(1, 2048)`;
  await sql`insert into baton.channels values ('c', 'bot', 'telegram', 'account', 'token', '', '', '', 0.1)`;
  await sql`insert into baton.channel_inbox (channel_id, id, chat_id, at_ms) values ('c', '1', 'chat', 0)`;
  return store;
}

test("every row comes back exactly, as of one moment", async () => {
  const source = await filledStore();
  const tables = ["rules", "blobs", "deleted_sessions", "channels", "channel_inbox"];
  const read = ({ sql }: typeof source) =>
    Promise.all(tables.map((name) => sql`select t::text from baton.${sql(name)} t order by 1`));
  const before = (await read(source)).flat();
  const parts = [];
  for await (const part of backupOf(source)) {
    if (parts.push(part) === 3) await source.sql`delete from baton.rules`;
  }
  const options = { url: await machines.database(), migrationsDir };
  await restoreBackup({ ...options, ...placeOptions() }, Readable.from(parts));
  const target = await openStore(options);
  onTestFinished(target.close);
  expect((await read(target)).flat()).toEqual(before);
  const next = target.sql`insert into baton.channel_inbox (channel_id, id, chat_id, at_ms) values ('c', '2', '', 0) returning position::int`;
  expect((await next)[0]).toEqual({ position: 2 });
});

test("a backup of an older schema is migrated as it is restored", async () => {
  const old = { url: await machines.database(), migrationsDir };
  const { sql } = await connect(old);
  await sql.begin((tx) => migrate(tx, migrationsDir, 1));
  await sql`insert into baton.identity (secrets) values ('{}')`;
  await sql`insert into baton.rules values ('kept')`.finally(() => sql.end());
  await machines.output("admin", ["backup", "old.gz", "--database-url", old.url]);
  expect(gunzipSync(readFileSync(path("old.gz"))).toString()).toContain('"schema":1,');

  const url = await machines.database();
  await machines.output("admin", ["restore", "old.gz", "--database-url", url]);
  const target = await openStore({ url, migrationsDir, asItIs: true });
  onTestFinished(target.close);
  expect([...(await target.sql`select rule from baton.rules union all select name from baton.channels`)]).toEqual([
    { rule: "kept" },
  ]);
});

test("the rules that approvals added in 0.1.0 are kept to the workspace, and those written by hand are not", async () => {
  const { sql } = await connect({ url: await machines.database(), migrationsDir });
  onTestFinished(() => sql.end());
  await sql.begin((tx) => migrate(tx, migrationsDir, 4));
  const [head, quoted, byHand] = ["bash(head *)", 'bash(say "é\\")', "bash(git log *)"];
  const detail = (...allow: string[]) => JSON.stringify({ title: head, note: "\0", settings: { allow } });
  const addRow = async (table: string, given: Record<string, unknown>) => {
    const columns = await sql`select column_name as name, data_type as type from information_schema.columns
      where table_schema = 'baton' and table_name = ${table} and is_nullable = 'NO'`;
    const blanks = columns.map(({ name, type }) => [name, type === "text" ? "" : type === "boolean" ? false : 0]);
    await sql`insert into baton.${sql(table)} ${sql({ ...Object.fromEntries(blanks), ...given })}`;
  };
  await addRow("sessions", { id: "parent", state: "idle", detail: detail(head, byHand, quoted) });
  await addRow("sessions", { id: "child", parent_id: "parent", state: "idle", detail: detail(head) });
  await addRow("sessions", { id: "other", state: "idle", detail: detail(head) });
  await addRow("log", { session_id: "parent", records: Buffer.from(`\0${head}`) });
  await addRow("log", { session_id: "child", records: Buffer.from(`\0${quoted}`) });
  await sql`insert into baton.rules values (${head}), ('write_file(a)')`;

  await sql.begin((tx) => migrate(tx, migrationsDir));
  const narrow = (rule: string) => rule.replace("bash", "bash_in_workspace");
  expect((await sql`select detail from baton.sessions order by id`).map((row) => row.detail)).toEqual([
    detail(narrow(head)),
    detail(head),
    detail(narrow(head), byHand, narrow(quoted)),
  ]);
  expect((await sql`select rule from baton.rules order by rule`).map(({ rule }) => rule)).toEqual([
    narrow(head),
    "write_file(a)",
  ]);
});

test("a damaged or newer backup restores nothing, and nothing is replaced", async () => {
  const whole = await buffer(backupOf(await filledStore()));
  const text = gunzipSync(whole).toString();
  const database = ["--database-url", await machines.database()];
  const refusals = [
    [whole.subarray(0, -1000), "not a whole"],
    [gzipSync(text.slice(0, text.lastIndexOf("{"))), "ends early"],
    ["hello", "not a whole"],
    [
      gzipSync(text.replace(/"version":.*?"schema":\d+/, '"version":"99.0.0","schema":999')),
      `99.0.0, and this is ${version}`,
    ],
  ] as const;
  for (const [content, message] of refusals) {
    writeFileSync(path("bad.gz"), content);
    expect((await machines.run("admin", ["restore", "bad.gz", ...database])).stderr).toContain(message);
  }
  writeFileSync(path("good.gz"), whole);
  await machines.output("admin", ["restore", "good.gz", ...database]);
  expect((await machines.run("admin", ["restore", "good.gz", ...database])).stderr).toContain("never replaces data");
  expect((await machines.run("admin", ["backup", "good.gz", ...database])).stderr).toContain("exists");
  expect((await machines.run("admin", ["backup", "none.gz"])).code).toBe(1);
  expect(existsSync(path("none.gz"))).toBe(false);
});
