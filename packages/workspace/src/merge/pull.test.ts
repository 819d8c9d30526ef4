import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  capture,
  commit,
  contents,
  directory,
  git,
  lines,
  newPath,
  nothing,
  repository,
  workedOn,
  write,
} from "../../test/support.ts";

const paths = ({ conflicts }: { conflicts: { path: string }[] }) => conflicts.map(({ path }) => path);

test("a conflict is reported until it is resolved, and the agent's version beside it stays the newest", async () => {
  const root = directory({ a: lines(), deleted: "1" });
  const { session, more } = await workedOn(root, (away) => {
    write(away, { a: lines({ 1: "agent" }) });
    fs.rmSync(join(away, "deleted"));
  });
  write(root, { a: lines({ 1: "user" }), deleted: "2" });
  for (const _ of ["first", "again"]) expect(paths(await session.pullAgain(root))).toEqual(["deleted", "a"]);

  await more((away) => write(away, { a: lines({ 1: "agent", 8: "later" }) }));
  expect(paths(await session.pullAgain(root))).toEqual(["deleted", "a"]);
  const beside = lines({ 1: "agent", 8: "later" });
  expect(contents(root)).toEqual({ a: lines({ 1: "user" }), "a.baton-theirs": beside, deleted: "2" });

  fs.renameSync(join(root, "a.baton-theirs"), join(root, "a"));
  expect(paths(await session.pullAgain(root))).toEqual(["deleted"]);
  fs.utimesSync(join(root, "deleted"), 1, 1);
  expect(await session.pullAgain(root)).toEqual(nothing);
});

test.each([
  ["the same path", (root: string) => root],
  ["another path", newPath],
])("a fresh clone at %s gets all the work, and keeps what is newer in it", async (_, pathOf) => {
  const origin = repository({ edited: lines(), mine: "1", gone: "1", "upstream-gone": "1" });
  const root = newPath();
  git(origin, "clone", ".", root);
  commit(root, "unpushed", { unpushed: "1" });
  write(root, { mine: "uncommitted", untracked: "1", edited: lines({ 4: "before the send" }) });
  const { session, away } = await workedOn(root, (away) => {
    git(away, "rm", "gone");
    git(away, "commit", "-m", "agent");
    git(away, "tag", "v1");
    write(away, { edited: lines({ 1: "agent", 4: "before the send" }), added: "1" });
  });
  await session.pullAgain(root);

  git(origin, "rm", "upstream-gone");
  commit(origin, "upstream", { edited: lines({ 8: "upstream" }) });
  fs.rmSync(root, { recursive: true });
  const clone = pathOf(root);
  git(origin, "clone", ".", clone);
  expect(paths(await session.pullAgain(clone))).toEqual([]);
  const { "upstream-gone": __, ...expected } = contents(away);
  expect(contents(clone)).toEqual({ ...expected, edited: lines({ 1: "agent", 4: "before the send", 8: "upstream" }) });
  for (const ref of ["baton/s1", "v1"]) expect(git(clone, "rev-parse", ref)).toBe(git(away, "rev-parse", "HEAD"));
  expect(await session.pullAgain(clone)).toEqual(nothing);
});

test("without git, work done before the first checkpoint is not taken for the user's undoing of it", async () => {
  const { session } = await workedOn(directory({ a: "the agent's work", b: "the agent's too" }), () => undefined);
  const copy = directory({ a: "as it was before" });
  expect(paths(await session.pullAgain(copy, { isUntouched: false }))).toEqual(["a"]);
  expect(contents(copy)).toEqual({ a: "as it was before", "a.baton-theirs": "the agent's work", b: "the agent's too" });
});

test("commits that could not be brought are reported at each pull, and arrive once they can", async () => {
  const root = repository({ a: "1" });
  const { session, away } = await workedOn(root, (away) => commit(away, "agent", { a: "2" }));
  fs.renameSync(join(root, ".git"), `${root}.git`);
  for (const _ of ["first", "again"])
    expect((await session.pullAgain(root)).branches).toMatchObject([{ outcome: "skipped" }]);
  fs.renameSync(`${root}.git`, join(root, ".git"));
  await session.pullAgain(root);
  expect(git(root, "rev-parse", "HEAD")).toBe(git(away, "rev-parse", "HEAD"));
});

test.runIf(process.platform === "linux")(
  "a renamed directory stays for what never followed, and is named",
  async () => {
    const root = directory({ ".gitignore": "*.log", "a/x": "1", "a/kept.log": "1", "b/deep/x": "1", "c/x": "1" });
    const odd = Buffer.concat([Buffer.from(`${root}/b/deep/caf`), Buffer.of(0xe9)]);
    fs.writeFileSync(odd, "odd");
    execFileSync("mkfifo", [join(root, "c/fifo")]);
    const { session } = await workedOn(root, (away) => {
      for (const name of ["a", "b", "c"]) fs.renameSync(join(away, name), join(away, `${name}2`));
    });
    const expected = {
      written: ["a2/x", "b2/deep/x", "c2/x"],
      deleted: ["a/x", "b/deep/x", "c/x"],
      stayed: ["a", "b", "c"],
    };
    expect(await session.pull(root, { dryRun: true })).toMatchObject(expected);
    expect(await session.pull(root)).toMatchObject(expected);
    expect([fs.readFileSync(odd, "utf8"), contents(join(root, "a"))]).toEqual(["odd", { "kept.log": "1" }]);
  },
);

test("the agent's write-ahead log is never put beside the user's database", async () => {
  const sqlite = (file: string, sql: string) =>
    execFileSync("sqlite3", [file, ".dbconfig no_ckpt_on_close on", sql], { encoding: "utf8" })
      .trim()
      .split("\n")
      .at(-1);
  const root = directory();
  execFileSync("sqlite3", [join(root, "db"), "pragma journal_mode = wal; create table t (x)"]);
  const { session } = await workedOn(root, (away) => sqlite(join(away, "db"), "insert into t values ('agent')"));
  execFileSync("sqlite3", [join(root, "db"), "insert into t values ('user')"]);
  expect((await session.pull(root)).conflicts).toMatchObject([{ path: "db", theirsPath: "db.baton-theirs" }]);
  const rows = (name: string) => sqlite(join(root, name), "select group_concat(x) from t");
  expect([rows("db"), rows("db.baton-theirs")]).toEqual(["user", "agent"]);
});

test("a file that 0.1.0 dropped from its checkpoint for being ignored is not taken for deleted", async () => {
  const root = directory({ ".env": "1", "out/deep/a": "1", gone: "1" });
  const { session } = await capture(root);
  Object.assign(session, { origin: root, base: new Map(session.current) });
  await session.commit(session.track(directory({ ".gitignore": ".env\nout/\n" })));
  expect(session.paths()).toEqual([".gitignore"]);
  expect((await session.pullAgain(root)).deleted).toEqual(["gone"]);
  expect(Object.keys(contents(root))).toEqual([".env", ".gitignore", "out/deep/a"]);
});
