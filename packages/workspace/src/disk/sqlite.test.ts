import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { capture, directory, newPath } from "../../test/support.ts";

const sqlite = (root: string, sql: string) =>
  execFileSync("sqlite3", [join(root, "app.db"), sql], { encoding: "utf8" }).trim();

/** A connection that stays open. */
function connect(root: string) {
  const child = spawn("sqlite3", [join(root, "app.db")]);
  child.stdin.on("error", () => {});
  onTestFinished(() => void child.kill("SIGKILL"));
  return child;
}

const schema = "create table a (x); create index by_x on a (x); create table b (x);";
const transaction = "begin; insert into a values (randomblob(3000)); insert into b values (1); commit;\n";
const check = "pragma integrity_check; select (select count(*) from a) = (select count(*) from b);";

test.each(["delete", "wal"])("a database that is being written is never stored torn (journal: %s)", async (mode) => {
  const root = directory();
  sqlite(root, `pragma journal_mode = ${mode}; ${schema}`);
  const { session, tracker } = await capture(root);
  const writer = connect(root);
  const restored = async () => {
    await session.commit(tracker);
    const away = newPath();
    await session.restore(away);
    expect(sqlite(away, check)).toBe("ok\n1");
    return away;
  };
  for (let round = 0; round < 8; round++) {
    writer.stdin.write(`pragma synchronous = off; ${transaction}select 1;\n`);
    await once(writer.stdout, "data");
    const finished = once(writer.stdout, "data");
    writer.stdin.write(`${transaction.repeat(99)}select 2;\n`);
    await Promise.all([restored(), finished]);
  }
  expect(sqlite(await restored(), "select count(*) from b")).toBe("800");
});

test("a write-ahead log follows its database, even where it is ignored", async () => {
  const root = directory({ ".gitignore": "*-wal\n" });
  sqlite(root, `pragma journal_mode = wal; ${schema}`);
  const { session, tracker } = await capture(root);
  const writer = connect(root);
  writer.stdin.write(`${transaction}select 1;\n`);
  await once(writer.stdout, "data");
  await session.commit(tracker);
  expect(session.paths()).toEqual([".gitignore", "app.db", "app.db-wal"]);
  const away = newPath();
  await session.restore(away);
  expect(sqlite(away, "select count(*) from b")).toBe("1");
});
