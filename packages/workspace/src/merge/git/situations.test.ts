import { execSync } from "node:child_process";
import * as fs from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { commit, contents, directory, git, home, repository, workedOn, write } from "../../../test/support.ts";
import { describeMerge } from "../describe-merge.ts";

const log = (root: string, ref = "HEAD") => git(root, "log", "--format=%s", ref).split("\n");
const status = (root: string) => git(root, "status", "--short");

function cloneOf(...options: string[]) {
  const upstream = repository({ "app/a": "1", "lib/b": "1" });
  git(upstream, "config", "uploadpack.allowFilter", "true");
  const root = directory();
  git(root, "clone", ...options, pathToFileURL(upstream).href, ".");
  return { upstream, root };
}

test("in a partial, sparse clone, commits and staged changes arrive with what the agent fetched", async () => {
  const { upstream, root } = cloneOf("--filter=blob:none", "--sparse");
  git(root, "sparse-checkout", "set", "app");
  commit(upstream, "upstream", { "lib/b": "never downloaded", "lib/new": "nor this" });
  const { session } = await workedOn(root, (away) => {
    git(away, "pull", "--no-stat");
    commit(away, "agent", { "app/a": "2" });
    write(away, { "app/a": "3" });
    git(away, "add", "app");
  });
  await session.pullAgain(root);
  expect([log(root), status(root)]).toEqual([["agent", "upstream", "first"], "M  app/a"]);
  git(root, "fsck");
  git(root, "gc");
});

test("a branch that the agent fetched shallowly is named as missing, and holds nothing else back", async () => {
  const { upstream, root } = cloneOf("--depth=1");
  for (const name of ["one", "two"]) commit(upstream, name, { name });
  const { session } = await workedOn(root, (away) => {
    commit(away, "agent", { "app/a": "2" });
    git(away, "fetch", "--depth=1", "origin", "main:other");
  });
  const { branches } = await session.pullAgain(root);
  expect(branches[0]).toMatchObject({ outcome: "skipped", reason: expect.stringContaining("refs/heads/other") });
  expect([log(root), status(root)]).toEqual([["agent", "first"], ""]);
});

test("a submodule that the agent removed leaves nothing for git to add again", async () => {
  const root = repository({ a: "1" });
  git(root, "submodule", "add", repository({ b: "1" }), "lib");
  commit(root, "add");
  const { session } = await workedOn(root, (away) => [git(away, "rm", "lib"), commit(away, "remove")]);
  expect((await session.pull(root, { dryRun: true })).stayed).toBeUndefined();
  await session.pullAgain(root);
  expect([status(root), fs.existsSync(join(root, "lib"))]).toEqual(["", false]);
});

test.each(["rebase", "merge"])(
  "uncommitted work that a stopped %s has set aside comes home as a stash",
  async (verb) => {
    const root = repository({ a: "1", b: "1" });
    git(root, "switch", "-c", "other");
    commit(root, "other", { b: "other" });
    git(root, "switch", "main");
    commit(root, "main", { b: "main" });
    write(root, { a: "uncommitted" });
    const { session } = await workedOn(root, (away) => expect(() => git(away, verb, "--autostash", "other")).toThrow());
    await session.pullAgain(root);
    expect(git(root, "show", "stash:a")).toBe("uncommitted");
  },
);

test("a change of branch without a commit is reported once", async () => {
  const root = repository({ a: "1" });
  const { session } = await workedOn(root, (away) => git(away, "switch", "-c", "feature"));
  expect(describeMerge(await session.pullAgain(root))).toEqual([
    "The agent switched to feature. You have its files, and are still on main.",
  ]);
  expect(describeMerge(await session.pullAgain(root))).toEqual([]);
});

test("commits that a conflict held back reach the user's branch once it is resolved", async () => {
  const root = repository({ a: "1", b: "1" });
  const { session } = await workedOn(root, (away) => commit(away, "agent", { a: "agent", b: "2" }));
  write(root, { a: "user" });
  await session.pullAgain(root);
  await session.pullAgain(root);
  expect(log(root)).toEqual(["first"]);
  write(root, { a: "both" });
  fs.rmSync(join(root, "a.baton-theirs"));
  await session.pullAgain(root);
  expect([log(root), status(root), contents(root)]).toEqual([["agent", "first"], " M a", { a: "both", b: "2" }]);
});

test.each([
  ["a relative link", "mv .git .store; ln -s .store .git; echo .store > .git/info/exclude"],
  ["an absolute link", 'mv .git .store; ln -s "$PWD/.store" .git; echo .store > .git/info/exclude'],
  ["a directory that names its worktree", 'git config core.worktree "$PWD"'],
])("where .git is %s, the agent commits in its copy, and the commit comes home", async (_, command) => {
  const root = repository({ a: "1" });
  execSync(command, { cwd: root });
  const { session } = await workedOn(root, (away) => commit(away, "agent", { a: "2" }));
  expect(log(root)).toEqual(["first"]);
  await session.pullAgain(root);
  expect([log(root), status(root)]).toEqual([["agent", "first"], ""]);
});

test("the user's line ends follow, so that the agent's commit doesn't change every file", async () => {
  const config = fs.readFileSync(join(home, ".gitconfig"));
  const restoreConfig = () => write(home, { ".gitconfig": config });
  onTestFinished(restoreConfig);
  git(home, "config", "--global", "core.autocrlf", "true");
  const { away } = await workedOn(repository({ a: "1\r\n" }), restoreConfig);
  expect(status(away)).toBe("");
});

test("changes in a read-only directory arrive, and it stays read-only", async () => {
  const root = directory({ "locked/a": "1", "locked/old/b": "1" });
  fs.chmodSync(join(root, "locked"), 0o555);
  const work = "chmod u+w locked; cd locked; rm -r old; mkdir new; printf 2 > a; chmod u-w .";
  const { session } = await workedOn(root, (cwd) => execSync(work, { cwd }));
  await session.pullAgain(root);
  expect(contents(root)).toEqual({ "locked/a": "2", "locked/new/": "" });
  expect(fs.statSync(join(root, "locked")).mode & 0o777).toBe(0o555);
});
