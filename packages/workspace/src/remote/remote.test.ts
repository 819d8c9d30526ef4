import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { cloneRepository } from "./clone.ts";
import { pushWork } from "./push.ts";
import { Remote } from "./remote.ts";

const branch = "baton/s";
const sh = (cwd: string, script: string) => {
  const identity = {
    GIT_AUTHOR_NAME: "T",
    GIT_COMMITTER_NAME: "T",
    GIT_AUTHOR_EMAIL: "t@example.com",
    GIT_COMMITTER_EMAIL: "t@example.com",
  };
  return execFileSync("bash", ["-ec", script], {
    cwd,
    encoding: "utf8",
    stdio: "pipe",
    env: { ...process.env, ...identity },
  }).trim();
};

function setUp() {
  const top = mkdtempSync(join(tmpdir(), "baton-remote-"));
  onTestFinished(() => rmSync(top, { recursive: true, force: true }));
  const [origin, root, cache] = ["origin", "root", "cache/key"].map((name) => join(top, name)) as [
    string,
    string,
    string,
  ];
  for (const directory of [origin, root]) mkdirSync(directory);
  sh(
    origin,
    "git init -qb trunk; seq 9 > a; mkdir d; echo d > d/f; echo '*.log' > .gitignore; git add .; git commit -qm Begin",
  );
  const remote = new Remote({ url: `file://${origin}`, signal: new AbortController().signal });
  const start = sh(origin, "git rev-parse HEAD");
  const pushAll = (previous?: string) =>
    pushWork({ remote, root, branch, start, previous, sessionId: "s", subject: "The task" });
  return {
    top,
    origin,
    root,
    cache,
    clone: (ref = "") => cloneRepository({ remote, cache, root, ref, branch, excluded: ["/private/"] }),
    push: async (previous?: string) => (await pushAll(previous)).commit,
    leftOut: async () => (await pushAll()).leftOut,
    pushed: (args: string) => sh(origin, `git ${args.replaceAll("@", branch)}`),
    /** Someone else commits to the branch. */
    review: (script: string) =>
      sh(origin, `git checkout -q ${branch}; ${script}; git add .; git commit -qm Review; git checkout -q trunk`),
  };
}

test("a clone starts from a branch, a tag, a commit or another ref, as the remote has them now", async () => {
  const { origin, root, cache, clone } = setUp();
  const first = await clone();
  expect(first.base).toBe("trunk");
  const next = sh(
    origin,
    "git tag v1; git checkout -qb dev; git commit -qm Next --allow-empty; git checkout -q trunk; git rev-parse dev",
  );
  const hidden = sh(origin, "c=$(git commit-tree -m Pull HEAD^{tree}); git update-ref refs/pull/1/head $c; echo $c");
  // What a crash in a fetch leaves behind.
  writeFileSync(join(cache, "refs/heads/dev.lock"), "");
  expect(await clone("dev")).toEqual({ commit: next, base: "dev" });
  expect(await clone("v1")).toEqual(first);
  expect(await clone(next.slice(0, 8))).toEqual({ commit: next, base: "trunk" });
  expect(await clone("refs/pull/1/head")).toEqual({ commit: hidden, base: "trunk" });
  expect(sh(root, "git status -sb; git remote get-url origin; find .git/objects -type f -links +1")).toBe(
    `## ${branch}\nfile://${origin}`,
  );
  await expect(clone("nope")).rejects.toThrow("no branch, tag or commit nope");
});

test("a cache gives nothing once the remote doesn't", async () => {
  const { origin, clone } = setUp();
  await clone();
  renameSync(origin, `${origin}-gone`);
  await expect(clone()).rejects.toThrow("does not appear to be a git repository");
});

test("a push has the commits and then the files, and leaves the workspace as it is", async () => {
  const { root, clone, push, pushed } = setUp();
  await clone();
  expect(await push()).toBeUndefined();
  sh(
    root,
    "echo b > b; git add b; git commit -qm Mine; rm a; mkdir a private; mv d private; ln -s private/d d; echo ./ > .git/commondir; touch a/é x.log private/p; git init -q nested",
  );
  const before = sh(root, "git status -s; git rev-parse HEAD");
  const commit = await push();
  expect(pushed("log --format=%s @")).toBe("The task\nMine\nBegin");
  expect(pushed("-c core.quotepath=off ls-tree -r --name-only @").split("\n")).toEqual([".gitignore", "a/é", "b", "d"]);
  expect(sh(root, "git status -s; git rev-parse HEAD")).toBe(before);
  // As after a failover that lost the record of the push.
  expect(await push()).toBe(commit);
});

test("a push has the ignored files that the agent staged, and deletes none that its sparse checkout hides", async () => {
  const { root, clone, push, pushed } = setUp();
  await clone();
  sh(root, "git sparse-checkout set; test ! -e d; touch kept.log other.log; git add -f kept.log");
  await push();
  expect(pushed("ls-tree -r --name-only @").split("\n")).toEqual([".gitignore", "a", "d/f", "kept.log"]);
});

test("a push names each repository in the workspace whose work it can't hold", async () => {
  const { origin, root, clone, leftOut } = setUp();
  await clone();
  sh(root, `git -c protocol.file.allow=always submodule -q add ${origin} lib; touch lib/built.log`);
  for (const [script, expected] of [
    ["true", []],
    ["echo 1 >> lib/a", ["lib"]],
    ["git -C lib commit -qam Change", ["lib"]],
    ["git -C lib push -q origin HEAD:change", []],
    ["touch lib/new; git init -q app; touch app/index.js", ["app", "lib"]],
  ] as const) {
    sh(root, script);
    expect(await leftOut(), script).toEqual(expected);
  }
});

test("later pushes only add commits, whatever the agent rewrote and others pushed", async () => {
  const { root, clone, push, pushed, review } = setUp();
  await clone();
  sh(root, "echo 1 > b; git add b; git commit -qm Mine");
  const first = await push();
  sh(root, "echo 2 > b; git commit -qa --amend -m Amended");
  const second = await push(first);
  review("sed -i 1s/.*/theirs/ a");
  sh(root, "sed -i 9s/.*/ours/ a");
  await push(second);
  sh(root, "echo 3 > b");
  const fourth = await push(second);
  expect(pushed("show @:a @:b")).toMatch(/^theirs.*ours\n3$/s);
  expect(pushed("rev-list @")).toContain(first);

  review("echo theirs > b");
  sh(root, "echo 4 > b");
  await expect(push(fourth)).rejects.toThrow("never forces");
  expect(pushed("show @:b")).toBe("theirs");
});

test("nothing is pushed to the default branch", async () => {
  const { origin, root, clone, push } = setUp();
  await clone();
  sh(origin, `git checkout -qb ${branch}`);
  writeFileSync(join(root, "b"), "");
  await expect(push()).rejects.toThrow("default branch");
});

test("a push uses none of the workspace's hooks, config or links", async () => {
  const { top, origin, root, clone, push, pushed } = setUp();
  await clone();
  sh(
    root,
    `git init -q --bare ../other; mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch ${top}/ran; cat' > .git/hooks/pre-push; chmod +x .git/hooks/*
     for key in filter.x.clean core.fsmonitor core.alternateRefsCommand; do git config $key $PWD/.git/hooks/pre-push; done
     git config url.${top}/other.insteadOf file://${origin}; echo '* filter=x' > .gitattributes`,
  );
  sh(
    root,
    `git init -q sub; cd sub; echo '* filter=x' > .gitattributes; git add .; git commit -qm Sub; cd ..; git -c core.fsmonitor= update-index --add sub
     git -c core.fsmonitor= commit -qm Sub; git -C sub config filter.x.clean $PWD/.git/hooks/pre-push; touch -t 200001010000 sub/.gitattributes; rm -f ../ran`,
  );
  await push();
  expect([pushed("show @:.gitattributes"), existsSync(join(top, "ran"))]).toEqual(["* filter=x", false]);
  symlinkSync(join(top, "other/objects"), join(root, ".git/objects/elsewhere"));
  await expect(push()).rejects.toThrow("links or alternates");
});

test("a login is offered to its own host alone, and an isolated remote has none of the machine's", async () => {
  const { top } = setUp();
  const access = { url: "https://git.example/team/app", signal: new AbortController().signal };
  const git = new Remote({ ...access, login: { username: "u", password: "p $x" } }).online(top);
  const fill = (url: string) => git.ask(["credential", "fill"], { input: `url=${url}\n\n` });
  expect([await fill(access.url), await fill("https://other.example/x")]).toEqual([
    expect.stringContaining("password=p $x"),
    undefined,
  ]);

  writeFileSync(join(top, "config"), '[credential]\nhelper = "!f() { echo username=n; echo password=own; }; f"');
  vi.stubEnv("GIT_CONFIG_GLOBAL", join(top, "config"));
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await new Remote(access).webLogin(top)).toEqual({ username: "n", password: "own" });
  expect(
    await new Remote({ ...access, isolated: {} }).online(top).ask(["config", "credential.helper"]),
  ).toBeUndefined();
});
