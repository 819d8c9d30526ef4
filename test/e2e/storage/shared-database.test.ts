import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { openStore } from "@baton/coordinator";
import postgres from "postgres";
import { expect, onTestFinished, test } from "vitest";
import { lockPlacement, pipelined, transaction } from "../../../services/coordinator/src/store/store.ts";
import { projectRoot } from "../../support/baton.ts";
import { migrationsDir, useMachines } from "../../support/machines.ts";
import { startPgBouncer } from "../../support/servers/pgbouncer.ts";
import { gate, ofType, runTurn } from "../../support/sessions.ts";

const machines = useMachines();

function connect(url: string) {
  const sql = postgres(url, { max: 1, prepare: false, onnotice: () => {} });
  onTestFinished(() => sql.end());
  return sql;
}

async function addTables(url: string, names: string[]) {
  const sql = connect(url);
  for (const name of names) await sql.unsafe(`create table ${name} as select 'not ours' as note`);
  return async () => {
    for (const name of names) expect([...(await sql.unsafe(`table ${name}`))]).toEqual([{ note: "not ours" }]);
  };
}

test("a cluster runs through PgBouncer, beside another application's tables, and leaves it no settings", async () => {
  const [first, second] = [await machines.database(), await machines.database()];
  const names = ["migrations", "sessions", "log", "identity"];
  const expectUntouched = [await addTables(first, names), await addTables(second, names)];
  const { url } = machines.own(await startPgBouncer(first, 3));
  await machines.start("hub", ["up", "--port", "0", "--name", "hub", "--database-url", url]);
  const client = machines.client("hub");

  const turns = await Promise.all([1, 2, 3, 4, 5, 6].map((n) => runTurn(client, `echo ${n} | tee file`)));
  expect(turns.map((events) => ofType(events, "tool_result")[0]?.output.trim()).join("")).toBe("123456");
  const [kept = "", deleted = ""] = turns.map((events) => events[0]?.sessionId);
  const { rows } = await client.api.sessions.usage({});
  await client.api.sessions.delete({ sessionId: deleted });
  expect((await client.api.sessions.usage({})).rows).toEqual(rows);
  expect((await client.api.sessions.list({ search: "tee" })).sessions).toHaveLength(5);

  const other = connect(url);
  for (let count = 0; count < 3; count++) {
    const [seen] = await other`
      select current_setting('enable_seqscan') as scans, current_setting('statement_timeout') as timeout,
        (select count(*)::int from pg_prepared_statements) as prepared`;
    expect(seen).toEqual({ scans: "on", timeout: "0", prepared: 0 });
  }

  await machines.output("hub", ["backup", "shared.gz"]);
  expect(gunzipSync(readFileSync(join(machines.root, "shared.gz"))).toString()).not.toContain("not ours");
  const target = new URL(new URL(second).pathname, url).href;
  await machines.output("again", ["restore", "shared.gz", "--database-url", target]);
  await machines.start("again", ["up", "--port", "0", "--name", "again", "--database-url", target]);
  const restored = machines.client("again");
  expect((await restored.api.sessions.usage({})).rows).toEqual(rows);
  const events = await runTurn(restored, "cat file", { resumeSessionId: kept });
  expect(ofType(events, "tool_result")[0]?.output.trim()).toBe("1");
  for (const check of expectUntouched) await check();
});

test("behind PgBouncer, a coordinator that freezes in a transaction loses its locks", async () => {
  const { url } = machines.own(await startPgBouncer(await machines.database(), 3));
  const store = await openStore({ url, migrationsDir });
  onTestFinished(store.close);
  const [locked, thawed] = [gate(), gate()];
  const frozen = pipelined(store, async ({ sql, begin, commit }) => {
    await begin([lockPlacement(sql)]);
    locked.open();
    await thawed.opened;
    await commit([]);
  });
  await locked.opened;
  await transaction(store, async (sql) => void (await lockPlacement(sql)));
  thawed.open();
  await expect(frozen).rejects.toThrow();
});

/** A database as release 0.1.0 left it: its four migrations and its stored rows, in `public`. */
async function releasedDatabase() {
  const url = await machines.database();
  const sql = connect(url);
  await sql`create table migrations (number integer primary key, baton_version text not null)`;
  for (const [index, name] of ["0000_registry", "0001_channels", "0002_fleets", "0003_lz4"].entries()) {
    await sql.unsafe(readFileSync(join(migrationsDir, `${name}.sql`), "utf8"));
    await sql`insert into migrations values (${index + 1}, '0.1.0')`;
  }
  const backup = gunzipSync(readFileSync(join(projectRoot, "test/stored/0.1.0/backup.gz"))).toString();
  for (const { table, rows } of backup
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))) {
    if (table) await sql`insert into ${sql(table)} select * from unnest(${rows}::text[]::${sql(table)}[])`;
  }
  return { url, sql };
}

test("a database of 0.1.0 is backed up as it is, and moves to the schema without another application's tables", async () => {
  const { url, sql } = await releasedDatabase();
  const expectUntouched = await addTables(url, ["orders"]);
  const log = [...(await sql`select t::text from log t order by 1`)];
  const [identity] = await sql`select secrets from identity`;
  await machines.output("admin", ["backup", "old.gz", "--database-url", url]);
  expect(gunzipSync(readFileSync(join(machines.root, "old.gz"))).toString()).not.toContain("not ours");
  const restored = await machines.output("admin", ["restore", "old.gz", "--database-url", await machines.database()]);
  expect(restored).toContain("Restored 1 session");

  const store = await openStore({ url, migrationsDir });
  await store.close();
  expect(store.identity).toEqual(identity?.secrets);
  expect([...(await sql`select t::text from baton.log t order by 1`)]).toEqual(log);
  expect([...(await sql`select tablename from pg_tables where schemaname = 'public'`)]).toEqual([
    { tablename: "orders" },
  ]);
  await expectUntouched();
  // What 0.1.0 reads, to find out that it is too old.
  expect((await sql`select max(number) from migrations`)[0]?.max).toBeGreaterThan(4);
});

test("a role that may not create the schema is told what to ask for", async () => {
  const url = new URL(await machines.database());
  const owner = connect(url.href);
  url.username = `role_${url.pathname.slice(1)}`;
  await owner.unsafe(`create role ${url.username} login password '${url.password}'`);
  const advice = `CREATE SCHEMA baton AUTHORIZATION ${url.username};`;
  await expect(openStore({ url: url.href, migrationsDir })).rejects.toThrow(advice);
  await owner.unsafe(advice);
  await (await openStore({ url: url.href, migrationsDir })).close();
});
