import * as fs from "node:fs";
import { join } from "node:path";
import { limits } from "@baton/protocol";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { capture, commit, directory, git, home, newPath, repository, travel, write } from "../../test/support.ts";
import { leftBehind } from "./left-behind.ts";

const filesHeld = async (root: string) => {
  const { session } = await capture(root);
  return session.paths().filter((path) => session.current.get(path)?.kind !== "directory");
};

const filesOfGit = (root: string) =>
  git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").split("\0").filter(Boolean).sort();

test("a checkpoint holds the files that git lists, whatever the rules", async () => {
  const name = fc.constantFrom("a", "b", "x.log", "[é] ", "...");
  const path = fc.array(name, { minLength: 1, maxLength: 3 }).map((parts) => parts.join("/"));
  const part = fc.constantFrom("a", "b", "*", "**", "*.log", "?", "[ab]", "A", "\\[é]\\ ");
  const pattern = fc
    .tuple(
      fc.constantFrom("", "", "!", "/", "!/"),
      fc.array(part, { minLength: 1, maxLength: 2 }),
      fc.constantFrom("", "/"),
    )
    .map(([start, parts, end]) => start + parts.join("/") + end);
  const rules = fc.array(pattern, { maxLength: 3 }).map((patterns) => patterns.join("\n"));
  const template = directory();
  git(template, "init", "--template=");
  await fc.assert(
    fc.asyncProperty(fc.array(path, { minLength: 6 }), rules, rules, rules, async (paths, exclude, top, nested) => {
      const root = directory(Object.fromEntries(paths.map((parent) => [`${parent}/f.log`, ""])));
      fs.cpSync(template, root, { recursive: true });
      write(root, { ".git/info/exclude": exclude, ".gitignore": top, "a/.gitignore": nested, "a/a/b/f": "" });
      expect(await filesHeld(root)).toEqual(filesOfGit(root));
    }),
    { numRuns: Number(process.env.PROPERTY_RUNS ?? 60) },
  );
});

test.each([
  ["version 2", [], ["--index-version", "2"]],
  ["version 4", [], ["--index-version", "4"]],
  ["split", [], ["--split-index"]],
  ["SHA-256", ["--object-format=sha256"], ["--index-version", "3"]],
])("a tracked file is never ignored (index: %s)", async (_, init, update) => {
  const long = `dist/${"n".repeat(200)}`;
  const root = repository({ "dist/kept.js": "1", [long]: "1", "é.log": "1" }, ...init);
  write(root, { ".gitignore": "\uFEFFdist/\r\n*.log\r\n", "dist/built.js": "1", "other.log": "1", "added.log": "1" });
  git(root, "add", "--force", "--intent-to-add", "added.log");
  git(root, "update-index", ...update);
  expect(await filesHeld(root)).toEqual([".gitignore", "added.log", "dist/kept.js", long, "é.log"]);
});

test("rules hold without a repository and without git, and stop at a nested repository", async () => {
  const root = directory({ ".gitignore": "*.log", "a.log": "", "nested/b.log": "" });
  git(root, "init", "nested");
  const path = process.env.PATH;
  onTestFinished(() => void vi.stubEnv("PATH", path));
  vi.stubEnv("PATH", "");
  expect(await filesHeld(root)).toEqual([".gitignore", "nested/b.log"]);
});

test("global excludes apply, but never drop what came from another machine", async () => {
  const { session, away, tracker } = await travel(repository({ a: "1" }));
  write(away, { "notes/old.md": "1" });
  await session.commit(tracker);
  write(home, { "more.cfg": '[core]\n\texcludesFile = "~/my ignores" # all\n', "my ignores": "notes/" });
  git(home, "config", "--global", "include.path", "more.cfg");
  onTestFinished(() => fs.rmSync(join(home, "more.cfg")));
  write(away, { "notes/new.md": "1" });
  await session.commit(tracker);
  expect(session.paths()).toEqual(["a", "notes", "notes/old.md"]);
  expect(await filesHeld(away)).toEqual(filesOfGit(away));
});

test("a subdirectory of a repository follows its rules, unless it is ignored as a whole", async () => {
  const top = repository({ "app/tracked.log": "1" });
  write(top, { ".gitignore": "*.log\n/app/out\nscratch/", "app/a.log": "", "app/out/b": "", "scratch/c.log": "" });
  expect((await capture(join(top, "app"))).session.paths()).toEqual(["tracked.log"]);
  expect(await filesHeld(join(top, "scratch"))).toEqual(["c.log"]);
});

test("carry brings ignored paths, and the rest is named as left behind", async () => {
  const root = directory({
    ".baton/workspace.yaml": "carry: [.env, ./data/, 'build/*/keep', home]",
    ".gitignore": ".env\ndata\nbuild\nnode_modules\n",
    ".env": "",
    "sub/.env": "",
    "data/a/b": "",
    "build/x/keep": "",
    "build/x/drop": "",
    "build/y/drop": "",
    "node_modules/m/index.js": "",
    "home/key": "",
  });
  const neverCopy = [join(root, "home")];
  expect((await capture(root, neverCopy)).session.paths()).toEqual([
    ...[".baton", ".baton/workspace.yaml", ".env", ".gitignore", "build", "build/x", "build/x/keep"],
    ...["data", "data/a", "data/a/b", "sub"],
  ]);
  expect(await leftBehind({ root, neverCopy })).toEqual({
    paths: ["home/", "node_modules/", "build/y/", "sub/.env", "build/x/drop"],
    more: 0,
  });
});

test("the list of what stays behind is capped", async () => {
  const logs = Array.from({ length: limits.maxLeftBehindPaths + 3 }, (_, index) => [`${index}.log`, ""]);
  const { paths, more } = await leftBehind({ root: directory({ ".gitignore": "*.log", ...Object.fromEntries(logs) }) });
  expect([paths.length, more]).toEqual([limits.maxLeftBehindPaths, 3]);
});

test("credentials in a repository's config stay on their machine", async () => {
  const root = repository({ a: "1" });
  git(root, "clone", "-q", "--bare", ".", "mirror");
  const secrets = {
    "remote.origin.url": "https://me:s3cret@example.com/repo.git",
    "http.https://example.com/.extraHeader": "AUTHORIZATION: basic s3cret",
    "url.https://s3cret@example.com/.insteadOf": "example:",
    "credential.helper": "!echo password=s3cret",
    "sendemail.smtpPass": "s3cret",
  };
  for (const place of [root, join(root, "mirror")]) {
    for (const [name, value] of Object.entries(secrets)) git(place, "config", name, value);
  }
  git(root, "remote", "add", "ssh", "ssh://git@example.com/repo.git");
  const { session, away } = await travel(root);
  expect([...session.stored.values()].filter((bytes) => Buffer.from(bytes).includes("s3cret"))).toEqual([]);
  expect(git(away, "remote", "get-url", "origin")).toBe("https://example.com/repo.git");
  expect(git(away, "remote", "get-url", "ssh")).toBe("ssh://git@example.com/repo.git");
});

test("a submodule taken alone travels as a whole repository", async () => {
  const top = repository({ a: "1" });
  git(top, "submodule", "add", repository({ lib: "1" }), "sub");
  const { away } = await travel(join(top, "sub"));
  commit(away, "second", { lib: "2" });
  expect(git(away, "log", "--format=%s")).toBe("second\nfirst");
});

test("a .git file that points at somebody else's repository copies nothing of it", async () => {
  const other = repository({ secret: "1" });
  git(other, "worktree", "add", join(newPath(), "linked"));
  const root = directory({
    "a/.git": `gitdir: ${other}/.git`,
    "b/.git": `gitdir: ${other}/.git/worktrees/linked`,
    "c/.git": "gitdir: d",
    "c/d/HEAD": "",
    "c/d/commondir": `${other}/.git`,
    "c/d/gitdir": "../.git",
  });
  expect([...(await capture(root)).session.current.keys()].filter((path) => path.includes(".git"))).toEqual([]);
  expect((await leftBehind({ root })).paths).toEqual(["a/.git", "b/.git", "c/.git"]);
});
