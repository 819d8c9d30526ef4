import * as fs from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import {
  commit,
  contents,
  directory,
  fingerprint,
  git,
  lines,
  newPath,
  nothing,
  repository,
  workedOn,
  write,
} from "../../../test/support.ts";

const head = (root: string, ref = "HEAD") => git(root, "rev-parse", ref);
const status = (root: string) => git(root, "status", "--short");

test("a server finishes a laptop's task and commits, while the user edits the same file", async () => {
  const root = repository({ ".gitignore": "node_modules\n", "app.js": lines(), notes: "1" });
  write(root, { notes: "uncommitted", untracked: "new", "node_modules/dep": "dep" });
  const { session, away } = await workedOn(root, (away) => {
    expect(fs.existsSync(join(away, "node_modules"))).toBe(false);
    expect(status(away)).toBe(" M notes\n?? untracked");
    commit(away, "finish", { "app.js": lines({ 1: "agent" }) });
  });
  write(root, { "app.js": lines({ 8: "user" }) });
  const branches = [{ repository: "", outcome: "fast_forwarded", branch: "baton/s1", commit: head(away) }];

  const before = fingerprint(root);
  expect(await session.pull(root, { dryRun: true })).toEqual({ ...nothing, merged: ["app.js"], branches });
  expect(fingerprint(root)).toEqual(before);

  expect(await session.pull(root)).toMatchObject({ ...nothing, merged: ["app.js"], branches });
  expect(contents(root)).toMatchObject({ "app.js": lines({ 1: "agent", 8: "user" }), "node_modules/dep": "dep" });
  expect([head(root, "main"), head(root, "baton/s1")]).toEqual([head(away), head(away)]);
  expect(status(root)).toBe(" M app.js");
  git(root, "fsck", "--strict");
  expect(await session.pull(root)).toEqual(nothing);
});

test.each([
  ["your branch has commits", (root: string) => commit(root, "mine", { other: "2" })],
  ["you are on topic", (root: string) => git(root, "switch", "-c", "topic")],
  ["a has a conflict", (root: string) => write(root, { a: lines({ 1: "user" }) })],
  ["is under way", (root: string) => git(root, "bisect", "start")],
  ["index.lock", (root: string) => write(root, { ".git/index.lock": "" })],
  [
    "you have staged other changes to a",
    (root: string) => {
      write(root, { a: lines({ 8: "staged" }) });
      git(root, "add", "a");
    },
  ],
])("commits arrive as a branch alone when: %s", async (reason, meanwhile) => {
  const root = repository({ a: lines(), other: "1" });
  const { session, away } = await workedOn(root, (away) => commit(away, "agent", { a: lines({ 1: "agent" }) }));
  meanwhile(root);
  const before = [head(root), git(root, "ls-files", "--stage")];
  const { branches } = await session.pull(root);
  expect(branches).toMatchObject([{ outcome: "branch", branch: "baton/s1", reason: expect.stringContaining(reason) }]);
  expect(head(root, "baton/s1")).toBe(head(away));
  expect([head(root), git(root, "ls-files", "--stage")]).toEqual(before);
});

test("a fast-forward takes over what was staged before, and keeps what was staged since", async () => {
  const root = repository({ a: "1", b: "1", "dir/c": "1" });
  write(root, { a: "staged before" });
  git(root, "add", "a");
  const { session } = await workedOn(root, (away) => {
    git(away, "rm", "-r", "dir");
    commit(away, "agent", { a: "finished", dir: "now a file" });
  });
  write(root, { b: "staged since" });
  git(root, "add", "b");
  expect((await session.pull(root)).branches).toMatchObject([{ outcome: "fast_forwarded" }]);
  expect(status(root)).toBe("M  b");
});

test("later pulls move the branch, also after a gc or an amend, but never over the user's commits", async () => {
  const root = repository({ a: "1" });
  const { session, away, more } = await workedOn(root, (away) => commit(away, "one", { b: "1" }));
  commit(root, "mine", { mine: "1" });
  await session.pull(root);
  session.advanceBase();
  await more((away) => [git(away, "commit", "--amend", "-m", "uno"), git(away, "gc", "-q")]);
  await session.pull(root);
  expect(head(root, "baton/s1")).toBe(head(away));

  session.advanceBase();
  git(root, "branch", "-f", "baton/s1", "main");
  await more((away) => commit(away, "two", { c: "1" }));
  const [{ branch }] = (await session.pull(root)).branches;
  expect([head(root, "baton/s1"), head(root, branch)]).toEqual([head(root), head(away)]);
});

test("a branch that the agent left arrives too, and objects that an earlier pull passed over are found", async () => {
  const root = repository({ a: "1" });
  const { session, away, more } = await workedOn(root, (away) => {
    git(away, "switch", "-c", "feature/x");
    commit(away, "feature", { b: "1" });
    git(away, "switch", "main");
    write(away, { staged: "only staged" });
    git(away, "add", "staged");
  });
  expect((await session.pull(root)).branches).toMatchObject([{ outcome: "branch", branch: "baton/s1-feature/x" }]);
  expect(head(root, "baton/s1-feature/x")).toBe(head(away, "feature/x"));
  session.advanceBase();
  await more((away) => commit(away, "second"));
  await session.pull(root);
  expect([head(root), status(root)]).toEqual([head(away), ""]);
});

test("no hook, filter or monitor runs, and the user's config and hooks are not written", async () => {
  const marks = directory();
  const arm = (root: string, who: string) => {
    const script = `#!/bin/sh\ntouch "${marks}/${who}"\ncat\n`;
    for (const name of ["reference-transaction", "post-index-change", "post-merge", "tool"]) {
      fs.writeFileSync(join(root, ".git/hooks", name), script, { mode: 0o755 });
    }
    for (const key of ["core.fsmonitor", "filter.x.clean"]) git(root, "config", key, `.git/hooks/tool ${who}`);
    git(root, "config", "filter.x.required", "true");
  };
  const root = repository({ a: "1", ".gitattributes": "* filter=x" });
  const { session, away } = await workedOn(root, (away) => {
    commit(away, "agent", { a: "2" });
    git(away, "clone", "-q", ".", "nested");
    arm(away, "agent");
    arm(join(away, "nested"), "nested");
  });
  arm(root, "user");
  const settings = () => [contents(join(root, ".git/hooks")), fs.readFileSync(join(root, ".git/config"), "utf8")];
  const before = settings();
  expect((await session.pull(root)).branches).toMatchObject([{ outcome: "fast_forwarded" }, { outcome: "created" }]);
  expect(settings()).toEqual(before);
  commit(join(root, "nested"), "mine", { a: "3" });
  expect(git(join(root, "nested"), "remote", "get-url", "origin")).toContain(away);
  expect(contents(marks)).toEqual({});
});

test("a first pull into a new directory brings the repository as it was", async () => {
  const { session, away } = await workedOn(repository({ a: "1" }, "--object-format=sha256"), (away) => {
    commit(away, "agent", { b: "1" });
    write(away, { a: "2" });
    git(away, "init", "no-commit");
  });
  const root = newPath();
  const { branches } = await session.pull(root, { base: new Map() });
  expect(branches.map(({ repository, outcome }) => `${repository}:${outcome}`)).toEqual([
    ":created",
    "no-commit:created",
  ]);
  expect([head(root), status(root)]).toEqual([head(away), status(away)]);
  expect(git(join(root, "no-commit"), "rev-parse", "--git-dir")).toBe(".git");
  expect(await session.pull(root, { base: new Map() })).toEqual(nothing);
});

test("a repository's first commit arrives", async () => {
  const root = directory({ a: "1" });
  git(root, "init");
  const { session, away } = await workedOn(root, (away) => commit(away, "first"));
  await session.pull(root);
  expect([head(root), status(root)]).toEqual([head(away), ""]);
});

test("commits in a submodule and in the repository around it both arrive", async () => {
  const root = repository({ a: "1" });
  git(root, "submodule", "add", repository({ lib: "1" }), "sub");
  commit(root, "add sub");
  const { session, away } = await workedOn(root, (away) => {
    commit(join(away, "sub"), "inner", { lib: "2" });
    commit(away, "outer");
  });
  await session.pull(root);
  expect([head(root), head(join(root, "sub")), status(root)]).toEqual([head(away), head(join(away, "sub")), ""]);

  const fresh = newPath();
  await session.pull(fresh, { base: new Map() });
  expect([head(join(fresh, "sub")), status(fresh)]).toEqual([head(join(away, "sub")), ""]);
});

test("a linked worktree travels as a whole repository, and its commits come back to its branch", async () => {
  const main = repository({ a: "1" });
  const root = newPath();
  git(main, "worktree", "add", "-b", "topic", root);
  const first = head(main);
  const { session, away } = await workedOn(root, (away) => {
    expect(git(away, "status", "--short", "--branch")).toBe("## topic");
    commit(away, "agent", { a: "2" });
    expect(head(main, "topic")).toBe(first);
  });
  await session.pull(root);
  expect([head(main, "topic"), head(main), status(root), status(main)]).toEqual([head(away), first, "", ""]);
});

test("a worktree inside the root stays linked to the copy, not to the original", async () => {
  const root = repository({ a: "1" });
  git(root, "worktree", "add", "-b", "topic", "trees/topic");
  const { session, away } = await workedOn(root, (away) => commit(join(away, "trees/topic"), "agent", { a: "2" }));
  expect(head(root, "topic")).toBe(head(root));
  await session.pull(root);
  expect([head(root, "topic"), status(join(root, "trees/topic"))]).toEqual([head(away, "topic"), ""]);
});

test("a repository that the agent began in a subdirectory of the user's becomes a branch", async () => {
  const top = repository({ "app/a": "1" });
  const { session, away } = await workedOn(join(top, "app"), (away) => [
    fs.rmSync(join(away, ".git"), { recursive: true }),
    git(away, "init"),
    commit(away, "x", { a: "2" }),
  ]);
  expect((await session.pull(join(top, "app"))).branches).toMatchObject([{ outcome: "branch" }]);
  expect([head(top, "baton/s1"), status(top)]).toEqual([head(away), " M app/a"]);
  expect(fs.readdirSync(join(top, "app"))).toEqual(["a"]);
});

test("a repository that the user removed is not made again", async () => {
  const root = repository({ a: "1" });
  const { session } = await workedOn(root, (away) => commit(away, "agent", { a: "2" }));
  fs.rmSync(join(root, ".git"), { recursive: true });
  expect(await session.pull(root)).toMatchObject({ written: ["a"], branches: [{ outcome: "skipped" }] });
  expect(fs.readdirSync(root)).toEqual(["a"]);
});

test("without git, files come back, and commits are refused before anything changes", async () => {
  const root = repository({ a: "1" });
  const edited = await workedOn(root, (away) => write(away, { b: "1" }));
  const committed = await workedOn(root, (away) => commit(away, "agent", { a: "2" }));
  const path = process.env.PATH;
  onTestFinished(() => void vi.stubEnv("PATH", path));
  vi.stubEnv("PATH", directory());
  await expect(committed.session.pull(root)).rejects.toThrow("needs git");
  await edited.session.pull(root);
  expect(contents(root)).toEqual({ a: "1", b: "1" });
});
