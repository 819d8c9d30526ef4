import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { delimiter, join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { gitWithReftable } from "../../../../../test/support/programs.ts";
import {
  capture,
  commit,
  contents,
  directory,
  git,
  home,
  newPath,
  nothing,
  repository,
  type Session,
  travel,
  workedOn,
  write,
} from "../../../test/support.ts";
import { openRepository, type Repository } from "../repository.ts";
import { excludesFor } from "./rules-above.ts";

const head = (root: string, ref = "HEAD") => git(root, "rev-parse", ref);
const status = (root: string) => git(root, "status", "--short");
const subjects = (root: string, ...args: string[]) => git(root, "log", "--format=%s", ...args).split("\n");
const holds = (session: Session, text: string) =>
  [...session.stored.values()].some((bytes) => Buffer.from(bytes).includes(text));
const everyObject = (root: string) => git(root, "cat-file", "--batch-all-objects", "--batch");

function stubEnv(name: string, value: string) {
  const before = process.env[name];
  onTestFinished(() => void vi.stubEnv(name, before));
  vi.stubEnv(name, value);
}

describe("a subdirectory of a repository", () => {
  function monorepo() {
    const top = repository({ ".gitignore": "*.log\n/apps/*/dist\n/out\n", "lib/x": "sibling one" });
    commit(top, "add web", { "apps/web/a": "1", "lib/x": "sibling two" });
    commit(top, "change web", { "apps/web/a": "2" });
    commit(top, "change lib", { "lib/x": "sibling three" });
    return { top, root: join(top, "apps/web") };
  }

  test("has its history, its index and the ignore rules above it, and nothing of its siblings", async () => {
    const { top, root } = monorepo();
    git(top, "branch", "old", "HEAD~2");
    write(top, { "apps/web/staged": "1", "lib/staged": "sibling four", "apps/web/a": "3" });
    git(top, "add", "apps/web/staged", "lib");
    const { away } = await travel(root);
    write(away, { "x.log": "", "dist/x": "", "out/x": "" });
    expect([subjects(away), subjects(away, "old")]).toEqual([["change web", "add web"], ["add web"]]);
    expect(git(away, "status", "--short", "--branch")).toBe("## main\n M a\nA  staged\n?? out/");
    expect(everyObject(away)).not.toContain("sibling");
    git(away, "fsck", "--strict");
  });

  test("its commits, tags, stashes and staged changes come home into the whole repository, pull after pull", async () => {
    const { top, root } = monorepo();
    const start = head(top);
    const { session, more } = await workedOn(root, (away) => {
      commit(away, "one", { b: "1" });
      git(away, "tag", "-m", "annotated", "v1");
      write(away, { a: "stashed", untracked: "stashed" });
      git(away, "stash", "-u");
    });
    write(top, { "lib/x": "the user's edit" });
    expect((await session.pull(root)).branches).toMatchObject([{ outcome: "fast_forwarded" }]);
    expect([head(top, "HEAD~"), head(top, "v1^{}"), status(top)]).toEqual([start, head(top), " M lib/x"]);
    expect(git(top, "diff", "--name-status", start, "HEAD")).toBe("A\tapps/web/b");
    expect(await session.pull(root)).toEqual(nothing);

    session.advanceBase();
    await more((away) => [commit(away, "two", { c: "1" }), git(away, "gc", "-q"), git(away, "rm", "b")]);
    await session.pull(root);
    git(top, "stash", "pop");
    expect(subjects(top, `${start}..`)).toEqual(["two", "one"]);
    expect(status(top)).toBe(" M apps/web/a\nD  apps/web/b\n M lib/x\n?? apps/web/untracked");
    expect(fs.readdirSync(root)).not.toContain(".git");
    git(top, "fsck", "--strict");
  });

  test("a merge made there never undoes what a branch changed elsewhere", async () => {
    const { top, root } = monorepo();
    git(top, "switch", "-c", "ahead");
    commit(top, "ahead", { "apps/web/b": "1", "lib/y": "ahead" });
    git(top, "switch", "main");
    const { session } = await workedOn(root, (away) => [
      commit(away, "agent", { c: "1" }),
      git(away, "merge", "--no-edit", "ahead"),
    ]);
    await session.pull(root);
    git(top, "merge-base", "--is-ancestor", "ahead", "baton/s1");
    expect(git(top, "show", "baton/s1:lib/y")).toBe("ahead");
    // The merge changes files outside the directory, which a pull doesn't write.
    expect(git(top, "status", "--short", "lib")).toBe("");
  });

  test("one that has no commit yet gets its first on top of the whole repository's", async () => {
    const { top } = monorepo();
    const start = head(top);
    write(top, { "apps/new/a": "1" });
    const { session } = await workedOn(join(top, "apps/new"), (away) => commit(away, "begin"));
    await session.pull(join(top, "apps/new"));
    expect([head(top, "HEAD~"), status(top)]).toEqual([start, ""]);
  });

  test("commits made in place reach the next checkpoint, and a new directory gets the history", async () => {
    const { top, root } = monorepo();
    const { session, tracker } = await capture(root);
    expect((await session.commit(tracker)).sentBytes).toBe(0);
    commit(top, "in place", { "apps/web/a": "3" });
    await session.commit(tracker);
    const copy = join(top, "copy");
    await session.pull(copy);
    expect([subjects(copy), status(copy)]).toEqual([["in place", "change web", "add web"], ""]);
  });

  test("the rules above it ignore there what they ignore in place", () => {
    const part = fc.constantFrom("a", "b", "*", "**", "*.log", "[ab]");
    const pattern = fc
      .tuple(
        fc.constantFrom("", "!", "/", "!/"),
        fc.array(part, { minLength: 1, maxLength: 4 }),
        fc.constantFrom("", "/"),
      )
      .map(([start, parts, end]) => start + parts.join("/") + end);
    const rules = fc.array(pattern, { maxLength: 3 }).map((patterns) => patterns.join("\n"));
    const files = ["x.log", "c", "a/x.log", "a/a/c", "b/a", "b/b/x.log"];
    const top = directory(Object.fromEntries(files.map((path) => [`a/b/${path}`, ""])));
    const alone = directory(Object.fromEntries(files.map((path) => [path, ""])));
    for (const root of [top, alone]) git(root, "init");
    const listed = (root: string) => git(root, "ls-files", "--others", "--exclude-standard");
    fc.assert(
      fc.property(rules, rules, (outer, inner) => {
        write(top, { ".gitignore": outer, "a/.gitignore": inner });
        const isWhollyIgnored = execFileSync("sh", ["-c", "git check-ignore a/b || true"], { cwd: top }).length > 0;
        fc.pre(!isWhollyIgnored);
        write(alone, { ".git/info/exclude": excludesFor(openRepository(top) as Repository, "a/b") });
        expect(listed(alone)).toBe(listed(join(top, "a/b")));
      }),
      { numRuns: Number(process.env.PROPERTY_RUNS ?? 40) },
    );
  });
});

test.each([["--shared"], ["--reference"], ["--separate-git-dir"]])(
  "a clone made with %s works where its source is not, and its commits come home",
  async (flag) => {
    const source = repository({ a: "1" });
    git(source, "switch", "-c", "private");
    commit(source, "private", { secret: "not in the clone" });
    git(source, "switch", "main");
    const root = newPath();
    const argument = { "--shared": [], "--reference": [source], "--separate-git-dir": [newPath()] }[flag] ?? [];
    git(source, "clone", "--single-branch", flag, ...argument, flag === "--shared" ? source : `file://${source}`, root);
    commit(root, "mine", { b: "1" });
    write(root, { staged: "1" });
    git(root, "add", "staged");
    const { session, away } = await workedOn(root, (away) => {
      fs.renameSync(source, `${source}.gone`);
      git(away, "fsck", "--strict");
      expect([subjects(away), status(away)]).toEqual([["mine", "first"], "A  staged"]);
      expect(everyObject(away)).not.toContain("not in the clone");
      commit(away, "agent", { a: "2" });
      fs.renameSync(`${source}.gone`, source);
    });
    await session.pull(root);
    expect([head(root), status(root)]).toEqual([head(away), ""]);
  },
);

test.runIf(gitWithReftable)("a reftable repository works with any git, without the token in its reflog", async () => {
  const usual = process.env.PATH ?? "";
  const newer = `${gitWithReftable}${delimiter}${usual}`;
  stubEnv("PATH", newer);
  const root = repository({ a: "1" }, "--ref-format=reftable");
  git(root, "tag", "-m", "annotated", "v0");
  git(root, "update-ref", "-m", "pull https://s3cret@example.com/a.git", "refs/heads/pulled", "HEAD");
  git(root, "worktree", "add", "-b", "topic", "trees/topic");
  write(root, { a: "stashed", ".git/info/exclude": "" });
  git(root, "stash");
  const refs = git(root, "for-each-ref");
  const { session, away } = await workedOn(root, (away) => {
    vi.stubEnv("PATH", usual);
    expect([git(away, "for-each-ref"), git(away, "stash", "list")]).toEqual([
      refs,
      expect.stringContaining("WIP on main"),
    ]);
    expect(git(away, "reflog", "--format=%gs", "pulled")).toBe("pull https://example.com/a.git");
    expect(git(join(away, "trees/topic"), "status", "--short", "--branch")).toBe("## topic");
    git(away, "commit", "--allow-empty", "-m", "agent");
    git(away, "tag", "v1");
    vi.stubEnv("PATH", newer);
  });
  expect([...session.current.keys()].filter((path) => path.includes("reftable"))).toEqual([]);
  await session.pull(root);
  expect([head(root), head(root, "v1")]).toEqual([head(away), head(away)]);
});

test("the user's name and email follow, wherever their config has them", async () => {
  const root = repository({ "app/a": "1" });
  write(home, { "work.cfg": '[user]\nname = "Zoë \\"Z\\" Test"\nemail = zoe@work.example.com\n' });
  git(home, "config", "--global", `includeIf.gitdir:${root}/.path`, "work.cfg");
  const copies = [(await travel(root)).away, (await travel(join(root, "app"))).away];
  stubEnv("HOME", directory());
  for (const away of copies) {
    commit(away, "agent", { b: "1" });
    expect(git(away, "log", "-1", "--format=%an <%ae>")).toBe('Zoë "Z" Test <zoe@work.example.com>');
  }
});

test("git's own answer decides what is ignored", async () => {
  const root = repository({ ".gitignore": "*.[!t]ey\n[[:digit:]]*\n" });
  write(home, { "ignore.cfg": "[core]\nexcludesFile = ~/work-ignore\n", "work-ignore": ".env\n" });
  git(home, "config", "--global", `includeIf.gitdir:${root}/.path`, "ignore.cfg");
  write(root, { ".env": "s3cret", "a.key": "s3cret", "1st": "s3cret", "a.tey": "", ":colon": "" });
  const { session, tracker } = await capture(root);
  write(root, { "new/.env": "s3cret" });
  await session.commit(tracker, ["new/.env"]);
  expect([session.paths(), holds(session, "s3cret")]).toEqual([[".gitignore", ":colon", "a.tey", "new"], false]);
});

test("no credential that git has recorded travels, and the reflog still reads", async () => {
  const root = repository({ a: "1" });
  git(root, "submodule", "add", repository({ lib: "1" }), "lib");
  const urls = ["https://me:s3cret@example.com/a.git", "https://example.com/a.git?access_token=s3cret"];
  for (const place of [root, join(root, "lib")]) {
    for (const [index, url] of urls.entries())
      git(place, "update-ref", "-m", `pull ${url}`, `refs/heads/b${index}`, "HEAD");
    git(place, "config", "http.proxy", "me:s3cret@proxy.example.com:3128");
    git(place, "remote", "add", "ssh", "ssh://me:s3cret@example.com/a.git");
  }
  const notes = ["FETCH_HEAD", "MERGE_MSG", "gc.log", "credentials", "lfs/logs/1.log", "remotes/old"];
  write(root, Object.fromEntries(notes.map((name) => [`.git/${name}`, `${"x".repeat(2 ** 20 - 15)} ${urls[0]}\n`])));
  const { session, away } = await travel(root);
  expect(holds(session, "s3cr") || holds(session, "cret")).toBe(false);
  expect(git(away, "reflog", "--format=%gs", "b0")).toBe("pull https://example.com/a.git");
});

test("the workspace's settings follow when .baton/ is ignored", async () => {
  const settings = { ".baton/workspace.yaml": "setup: npm ci" };
  const root = repository({ ".gitignore": ".baton/\n" });
  write(root, { ...settings, ".baton/other": "" });
  expect(contents((await travel(root)).away)).toEqual({ ...settings, ".gitignore": ".baton/\n" });
});
