import * as fs from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import {
  capture,
  commit,
  contents,
  directory,
  git,
  repository,
  type Session,
  workedOn,
  write,
} from "../../../test/support.ts";
import { pullToBranch } from "./pull-to-branch.ts";

function pull(session: Session, root: string, more: { branch?: string; dryRun?: boolean } = {}) {
  const { start, current: theirs } = session;
  return pullToBranch({
    root,
    branch: "work",
    start,
    theirs,
    blobs: session,
    sessionId: "s1",
    subject: "rest",
    ...more,
  });
}

const log = (root: string) => git(root, "log", "--format=%s", "work").split("\n");
const changes = (root: string) => git(root, "diff", "--name-status", "main", "work").split("\n");

test("commits arrive with the uncommitted changes as a last one, and the user's files and index stay", async () => {
  const root = repository({ a: "1", b: "1", gone: "1", "was/dir": "1", ".gitignore": "*.log\n" });
  const { session } = await workedOn(root, (away) => {
    commit(away, "agent", { a: "2" });
    fs.rmSync(join(away, "gone"));
    fs.rmSync(join(away, "was"), { recursive: true });
    write(away, { b: "2", "né w": "1", link: "-> a", was: "a file", "forced.log": "1", "other.log": "1" });
    write(away, { ".baton/attachments/1/webhook.json": "{}" });
    fs.chmodSync(join(away, "b"), 0o755);
    git(away, "add", "-f", "forced.log");
  });
  write(root, { a: "staged" });
  git(root, "add", "a");
  write(root, { b: "edited" });
  const state = () => [contents(root), fs.readFileSync(join(root, ".git/index")), git(root, "rev-parse", "HEAD")];
  const names = () => fs.readdirSync(root, { recursive: true });
  const [before, namesBefore] = [state(), names()];

  expect(await pull(session, root, { dryRun: true })).toMatchObject({ outcome: "created", ahead: 2 });
  expect(names()).toEqual(namesBefore);
  expect(await pull(session, root)).toMatchObject({ outcome: "created", ahead: 2, hasUncommitted: true });
  expect(state()).toEqual(before);
  expect(log(root)).toEqual(["rest", "agent", "first"]);
  expect(
    git(root, "-c", "core.quotePath=false", "ls-tree", "--format=%(objectmode) %(path)", "work").split("\n"),
  ).toEqual([
    "100644 .gitignore",
    "100644 a",
    "100755 b",
    "100644 forced.log",
    "120000 link",
    "100644 né w",
    "100644 was",
  ]);
  expect(git(root, "show", "work:b")).toBe("2");
  git(root, "fsck", "--strict");
});

test("a later pull replaces its own last commit, and never one of the user's", async () => {
  const root = repository({ a: "1" });
  const { session, more } = await workedOn(root, (away) => write(away, { a: "2" }));
  const { commit: first } = await pull(session, root);
  expect(await pull(session, root)).toMatchObject({ outcome: "unchanged", commit: first });
  await more((away) => commit(away, "agent", { a: "3" }));
  expect(await pull(session, root)).toMatchObject({ outcome: "updated", hasUncommitted: false });
  expect(log(root)).toEqual(["agent", "first"]);

  git(root, "switch", "work");
  await expect(pull(session, root)).rejects.toThrow("work is checked out");
  commit(root, "mine", { b: "1" });
  git(root, "switch", "main");
  await expect(pull(session, root)).rejects.toThrow("work has commits that the session lacks");
  expect(log(root)[0]).toBe("mine");
});

test("a wrong name or place is refused", async () => {
  const root = repository({ a: "1" });
  const { session } = await workedOn(root, (away) => write(away, { a: "2" }));
  for (const branch of ["", "a b", "-x", "@{-1}", "HEAD"]) {
    await expect(pull(session, root, { branch })).rejects.toThrow("is not a name");
  }
  await expect(pull(session, root, { branch: "main/x" })).rejects.toThrow("Another branch is in the way");
  await expect(pull(session, directory())).rejects.toThrow("is not in a git repository");
  await expect(pull(session, repository({ other: "1" }))).rejects.toThrow("share no history");
});

test("a subdirectory's work lands in its place in the whole repository", async () => {
  const root = repository({ "app/a": "1", "lib/b": "1" });
  const { session } = await workedOn(join(root, "app"), (away) => {
    commit(away, "agent", { a: "2" });
    write(away, { c: "1" });
  });
  await pull(session, root);
  expect([log(root), changes(root)]).toEqual([
    ["rest", "agent", "first"],
    ["M\tapp/a", "A\tapp/c"],
  ]);
});

test("files outside a sparse checkout are not taken for deleted", async () => {
  const upstream = repository({ "app/a": "1", "lib/b": "1" });
  git(upstream, "config", "uploadpack.allowFilter", "true");
  const root = directory();
  git(root, "clone", "--filter=blob:none", "--sparse", pathToFileURL(upstream).href, ".");
  git(root, "sparse-checkout", "set", "--sparse-index", "app");
  const { session } = await workedOn(root, (away) => write(away, { "app/a": "2" }));
  await pull(session, root);
  expect(changes(root)).toEqual(["M\tapp/a"]);
});

test("files with no repository are laid over the user's last commit", async () => {
  const root = repository({ "app/a": "1", "app/b": "1", c: "1" });
  const { session } = await capture(directory({ a: "2", d: "1" }));
  await pull(session, join(root, "app"));
  expect(changes(root)).toEqual(["M\tapp/a", "A\tapp/d"]);
});

test("the user's filters run, from the user's own files", async () => {
  const root = repository({ "hide.sh": "tr a-z A-Z" });
  const { session } = await workedOn(root, (away) =>
    write(away, { ".gitattributes": "*.key filter=hide\n", "a.key": "plain", "hide.sh": "echo planted" }),
  );
  git(root, "config", "filter.hide.clean", "sh hide.sh");
  await pull(session, root);
  expect(git(root, "show", "work:a.key")).toBe("PLAIN");
});

test("Git LFS files arrive as pointers, with their content", async () => {
  const root = repository({ ".gitattributes": "*.bin filter=lfs -text\n" });
  git(root, "lfs", "install", "--local", "--skip-repo");
  commit(root, "large", { "old.bin": "old" });
  const { session } = await workedOn(root, (away) => write(away, { "new.bin": "new" }));
  await pull(session, root);
  expect([changes(root), git(root, "show", "work:new.bin")]).toEqual([["A\tnew.bin"], expect.stringContaining("oid")]);
  git(root, "switch", "work");
  expect(contents(root)["new.bin"]).toBe("new");
});

test("a submodule stays one, and changes inside it are named", async () => {
  const root = repository({ a: "1" });
  git(root, "submodule", "add", repository({ b: "1" }), "lib");
  commit(root, "add");
  const { session } = await workedOn(root, (away) => write(away, { a: "2", "lib/b": "2" }));
  expect(await pull(session, root)).toMatchObject({ changedSubmodules: ["lib"] });
  expect(changes(root)).toEqual(["M\ta"]);
});
