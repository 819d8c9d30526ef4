import { randomBytes } from "node:crypto";
import { once } from "node:events";
import {
  existsSync,
  fdatasyncSync,
  fstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { PGlite } from "@electric-sql/pglite";
import postgres from "postgres";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { openDurable } from "./open.ts";
import { Reserve } from "./reserve.ts";
import { SessionServer } from "./server.ts";

vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  return { ...fs, fdatasyncSync: vi.fn(fs.fdatasyncSync) };
});

const root = mkdtempSync(join(tmpdir(), "baton-pg-"));
const directory = join(root, "db");
let db: PGlite;
let server: SessionServer;

function connect() {
  const sql = postgres({ path: join(root, "socket"), user: "postgres", max: 1 });
  onTestFinished(() => sql.end());
  return sql;
}

beforeAll(async () => {
  mkdirSync(`${directory}.new`);
  writeFileSync(join(`${directory}.new`, "PG_VERSION"), "left by a first start that was killed");
  db = await openDurable(directory, { reserve: new Reserve(root) });
  await db.exec("create table notes (id int primary key, body bytea)");
  server = new SessionServer(db);
  await once(server.listener.listen(join(root, "socket")), "listening");
});

afterAll(async () => {
  await once(server.listener.close(), "close");
  await db.close();
  rmSync(root, { recursive: true });
});

test("a first start replaces what an interrupted one left", () => {
  expect(existsSync(join(directory, "base"))).toBe(true);
  expect(existsSync(`${directory}.new`)).toBe(false);
});

test("the write-ahead log is synced before a commit is acknowledged", async () => {
  const sql = connect();
  const synced: number[] = [];
  vi.mocked(fdatasyncSync).mockImplementation((fd) => void synced.push(fstatSync(fd).ino));
  onTestFinished(() => void vi.mocked(fdatasyncSync).mockReset());

  await sql`insert into notes values (1)`;

  const wal = join(directory, "pg_wal");
  expect(readdirSync(wal).map((name) => statSync(join(wal, name)).ino)).toContain(synced.at(-1));
});

test("a message of many chunks arrives whole, and an error spoils nothing after it", async () => {
  const sql = connect();
  const body = randomBytes(3 * 1024 * 1024);
  const outcomes = await Promise.allSettled([
    sql`insert into notes values (2, ${body})`,
    sql`insert into notes values (${2})`,
    sql`insert into notes values (3)`,
  ]);
  expect(outcomes.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "fulfilled"]);
  const [row] = await sql`select body from notes where id = 2`;
  expect(body.equals(row?.body)).toBe(true);
});

test("a client that goes away leaves no transaction or setting to the next", async () => {
  const first = connect();
  await first`set work_mem = '77MB'`;
  await first`begin`;
  await first`insert into notes values (4)`;
  await first.end({ timeout: 0 });

  const [row] = await connect()`select count(*)::int, current_setting('work_mem') as memory from notes where id = 4`;
  expect(row).toEqual({ count: 0, memory: "4MB" });
});

test("upkeep waits for the end of a transaction", async () => {
  const sql = connect();
  await sql`insert into notes values (5)`;
  await sql.begin(async (tx) => {
    // A vacuum inside the transaction would abort it.
    server.runAtRest("vacuum (analyze)");
    await tx`insert into notes values (6)`;
  });
  const [row] =
    await sql`select reltuples::int = (select count(*) from notes) as counted from pg_class where relname = 'notes'`;
  expect(row).toEqual({ counted: true });
});
