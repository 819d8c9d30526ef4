import * as fs from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commit, contents, git, newPath, nothing, repository, workedOn, write } from "../../../test/support.ts";

const head = (root: string, ref = "HEAD") => git(root, "rev-parse", ref);
const status = (root: string) => git(root, "status", "--short");
const stashes = (root: string) => git(root, "stash", "list", "--format=%gs").split("\n");

test("a stash of the user's uncommitted work comes home on top of the user's own, and so does a tag", async () => {
  const root = repository({ a: "1", staged: "1" });
  write(root, { a: "earlier" });
  git(root, "stash", "-m", "before");
  write(root, { a: "uncommitted", staged: "2", untracked: "new" });
  git(root, "add", "staged");
  const { session } = await workedOn(root, (away) => [git(away, "stash", "-u", "-m", "agent"), git(away, "tag", "v1")]);
  write(root, { later: "1" });
  git(root, "stash", "push", "-u", "-m", "since", "later");

  const extras = [
    { repository: "", kind: "stash", message: "On main: agent" },
    { repository: "", kind: "tag", name: "v1", arrivedAs: "v1" },
  ];
  expect((await session.pull(root, { dryRun: true })).extras).toEqual(extras);
  expect((await session.pull(root)).extras).toEqual(extras);
  expect(await session.pull(root)).toEqual(nothing);
  expect([status(root), head(root, "v1")]).toEqual(["", head(root)]);
  expect(stashes(root)).toEqual(["On main: agent", "On main: since", "On main: before"]);
  git(root, "stash", "pop", "--index");
  expect(status(root)).toBe(" M a\nM  staged\n?? untracked");
  expect(contents(root)).toEqual({ a: "uncommitted", staged: "2", untracked: "new" });
});

test("a tag or a note whose name the user has arrives beside it", async () => {
  const root = repository({ a: "1" });
  git(root, "tag", "moved");
  const first = head(root);
  const { session, away } = await workedOn(root, (away) => {
    commit(away, "agent", { a: "2" });
    for (const name of ["moved", "both", "release/1"]) git(away, "tag", "-f", "-m", "annotated", name);
    git(away, "notes", "add", "-m", "agent's");
  });
  for (const name of ["both", "release"]) git(root, "tag", name);
  git(root, "notes", "add", "-m", "user's");
  await session.pull(root);
  for (const name of ["moved", "both", "release"]) expect(head(root, name)).toBe(first);
  for (const name of ["moved", "both", "release/1"]) expect(head(root, `baton/s1-${name}`)).toBe(head(away, name));
  expect([git(root, "notes", "show", first), git(root, "notes", "--ref=baton/s1-commits", "show")]).toEqual([
    "user's",
    "agent's",
  ]);
  expect(await session.pull(root)).toEqual(nothing);
});

test.each([
  [["baton"], /^baton-s1$/],
  [["baton/s1/mine"], /^baton-s1$/],
  [["Baton", "baton-s1/mine"], /^baton-s1-[0-9a-f]{7}$/],
])("commits arrive under a free name where the user has the branches %j", async (taken, name) => {
  const root = repository({ a: "1" });
  for (const branch of taken) git(root, "branch", branch);
  const first = head(root);
  const { session, away } = await workedOn(root, (away) => commit(away, "agent", { a: "2" }));
  const [{ branch = "", outcome }] = (await session.pull(root)).branches;
  expect([branch, outcome, head(root, branch)]).toEqual([expect.stringMatching(name), "fast_forwarded", head(away)]);
  for (const branch of taken) expect(head(root, branch)).toBe(first);
});

test("a branch with no commit of its own arrives, and work on a second branch doesn't replace the first's", async () => {
  const root = repository({ a: "1" });
  const { session, away, more } = await workedOn(root, (away) => {
    git(away, "branch", "marker");
    git(away, "switch", "-c", "one");
    commit(away, "one", { b: "1" });
  });
  await session.pull(root);
  expect(head(root, "baton/s1-marker")).toBe(head(root));
  session.advanceBase();
  await more((away) => [git(away, "switch", "-c", "two", "main"), commit(away, "two", { c: "1" })]);
  await session.pull(root);
  for (const name of ["one", "two"]) expect(git(root, "branch", "--contains", head(away, name))).toContain("baton/s1");
});

test("staged changes are staged beside the user's, or else kept on a branch", async () => {
  const root = repository({ a: "1", both: "1", gone: "1", mine: "1" });
  const { session } = await workedOn(root, (away) => {
    commit(away, "agent", { a: "2" });
    write(away, { a: "only staged", both: "agent staged", "new é": "new" });
    git(away, "rm", "gone");
    git(away, "add", ".");
    write(away, { a: "3", both: "1" });
  });
  write(root, { mine: "2", both: "user staged" });
  git(root, "add", ".");
  expect((await session.pull(root)).extras).toEqual([
    { repository: "", kind: "staged", files: 3 },
    { repository: "", kind: "staged", files: 1, branch: "baton/s1-staged" },
  ]);
  expect(status(root)).toBe('MM a\nM  both\nD  gone\nM  mine\nA  "new \\303\\251"');
  expect([":a", ":both", "baton/s1-staged:both"].map((name) => git(root, "show", name))).toEqual([
    "only staged",
    "user staged",
    "agent staged",
  ]);
  git(root, "fsck", "--strict");
});

test("a merge that the agent left half done brings its files and what it had resolved", async () => {
  const root = repository({ a: "1" });
  const { session, away } = await workedOn(root, (away) => {
    git(away, "switch", "-c", "side");
    commit(away, "side", { a: "side", added: "1" });
    git(away, "switch", "main");
    commit(away, "main", { a: "main" });
    expect(() => git(away, "merge", "side")).toThrow();
  });
  await session.pull(root);
  expect([contents(root), status(root)]).toEqual([contents(away), " M a\nA  added"]);
});

test("a file committed under Git LFS comes home with its object, and can be pushed", async () => {
  const [root, remote] = [repository({ a: "1" }), newPath()];
  git(root, "init", "--bare", remote);
  git(root, "lfs", "install", "--local");
  git(root, "lfs", "track", "*.bin");
  commit(root, "track");
  const { session } = await workedOn(root, (away) => {
    commit(away, "first version", { "model.bin": "first" });
    commit(away, "second version", { "model.bin": "second" });
    write(away, { [`.git/lfs/objects/ab/cd/abcd${"0".repeat(60)}`]: "not what its name says" });
  });
  expect((await session.pull(root)).extras).toEqual([{ repository: "", kind: "lfs", files: 2 }]);
  git(root, "remote", "add", "origin", `file://${remote}`);
  git(root, "push", "origin", "main");
  expect(status(root)).toBe("");
  git(root, "checkout", "HEAD~");
  expect(fs.readFileSync(join(root, "model.bin"), "utf8")).toBe("first");
});

test("a damaged repository is named, and what it was to hold is kept", async () => {
  const root = repository({ a: "1" });
  write(root, { a: "uncommitted" });
  const { session } = await workedOn(root, (away) => {
    git(away, "stash");
    const blob = head(away, "stash:a");
    fs.rmSync(join(away, ".git/objects", blob.slice(0, 2), blob.slice(2)));
  });
  const { branches, keptIn = "" } = await session.pull(root);
  expect(branches).toMatchObject([{ outcome: "skipped", reason: expect.stringContaining("lacks objects") }]);
  expect(contents(keptIn)).toEqual({ a: "uncommitted" });
});
