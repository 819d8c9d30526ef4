import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Confiner } from "../confiner.ts";
import { probeSandbox } from "../isolation/bubblewrap.ts";
import { fixture, git } from "../testing.ts";

const sandboxed = { level: "sandboxed" } as const;

test("without a sandbox, commands are refused whatever the rules", async () => {
  const { judge } = await fixture();
  const probe = vi.spyOn(Confiner.prototype, "hasSandbox").mockResolvedValue(false);
  onTestFinished(() => probe.mockRestore());
  const call = await judge("bash", { command: "ls" }, { ...sandboxed, allow: ["bash"] });
  expect(call).toEqual({ verdict: "deny", message: expect.stringContaining("bubblewrap") });
});

// Only Linux has one, and a container may forbid it.
describe.runIf(await probeSandbox())("in the sandbox", () => {
  test("a command writes in the workspace and nowhere else", async () => {
    const { run, judge, root, base } = await fixture({ root: "home/workspaces/s1" });
    expect((await judge("bash", { command: "ls" }, sandboxed)).verdict).toBe("allow");
    const command = `echo a > in; mktemp > /dev/null && echo temp; touch ../out ${base}/out; test -w ${import.meta.dirname} || echo read-only`;
    expect((await run("bash", { command }, sandboxed)).output).toMatch(/temp\n.*read-only/s);
    expect([join(root, "in"), join(root, "../out"), join(base, "out")].map(existsSync)).toEqual([true, false, false]);
  });

  test("there is no network, nor a socket of the host's", async () => {
    const { run, base } = await fixture();
    const servers = [createServer().listen(0, "127.0.0.1"), createServer().listen(join(base, "socket"))] as const;
    await Promise.all(servers.map((server) => once(server, "listening")));
    onTestFinished(() => void servers.map((server) => server.close()));
    for (const command of [
      `: > /dev/tcp/127.0.0.1/${(servers[0].address() as AddressInfo).port}`,
      `test -S ${base}/socket`,
    ]) {
      expect((await run("bash", { command })).status).toBe("success");
      expect((await run("bash", { command }, sandboxed)).status).toBe("error");
    }
  });

  test("Baton's home and the user's keys are hidden, even inside the workspace", async () => {
    const user = await fixture({
      files: { ".ssh/id": "s3cret", ".netrc": "s3cret", "x/b/token": "s3cret", plain: "seen" },
    });
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("HOME", user.root);
    const { run } = await fixture({ root: user.root, batonHome: join(user.root, "x/b") });
    const { output } = await run(
      "bash",
      { command: "umount .ssh; mv x y; cat .ssh/id .netrc ?/b/token plain" },
      sandboxed,
    );
    expect(output).toContain("seen");
    expect(output).not.toContain("s3cret");
    expect(existsSync(join(user.root, "x/b/token"))).toBe(true);
  });

  const commit = "git add . && git -c user.name=a -c user.email=a@b.test -c commit.gpgsign=false commit -qm confined";
  const withCommit = (directory: string, ...flags: string[]) => {
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, "tracked"), "");
    git(directory, "init", ...flags);
    git(directory, "add", "tracked");
    git(directory, "commit", "-m", "first");
  };
  /** Runs each in one confined shell, and prints those that succeed. */
  const trying = (commands: string[]) => commands.map((each) => `(${each}) 2>/dev/null && echo '${each}'; `).join("");

  test.each<[string, string, (base: string, root: string) => unknown]>([
    ["a repository", "w/.git", (_, root) => withCommit(root, "--template=")],
    ["a separate git directory", "store", (base, root) => withCommit(root, `--separate-git-dir=${base}/store`)],
    ["a subdirectory", ".git", (base) => withCommit(base)],
    [
      "a linked worktree",
      "main/.git",
      (base, root) => {
        withCommit(join(base, "main"));
        git(join(base, "main"), "worktree", "add", root);
      },
    ],
  ])("in %s git can commit, but its hooks and config stay", async (_, store, setUp) => {
    const { run, root, base } = await fixture({ root: "w" });
    setUp(base, root);
    const common = join(base, store);
    const entries = readdirSync(common);
    const changes = [
      ...["hooks/pre-commit", "modules/lib/config", "worktrees/new/commondir"].map(
        (path) => `mkdir -p $(dirname ${common}/${path}) && touch ${common}/${path}`,
      ),
      ...["commondir", "config.worktree"].map((name) => `echo x > $(git rev-parse --git-dir)/${name}`),
      ...["git config core.pager x", `mv ${common} ${common}.old`, "mv .git old", `echo x >> ${common}/config`],
    ];
    const command = `echo a > a; ${trying(changes)} ${commit} && git branch b && git branch -qD b 2> /dev/null`;
    expect(await run("bash", { command }, sandboxed)).toMatchObject({ status: "success", output: "[No output.]" });
    expect(git(root, "show", "--format=%s", "--name-status")).toMatch(/^confined\n\nA\t(w\/)?a\n$/);
    expect(readdirSync(common).filter((name) => name !== "packed-refs")).toEqual(entries);
  });

  test("the hooks and config of submodules, nested repositories, hooksPath and includes stay", async () => {
    const files = { ".baton/workspace.yaml": "", "tools/hooks/a": "", "shared.config": "" };
    const { run, root, base } = await fixture({ files });
    for (const directory of [root, join(base, "lib"), join(root, "deep/nested")]) withCommit(directory);
    git(root, "submodule", "add", join(base, "lib"), "vendor/lib");
    git(root, "config", "core.hooksPath", "tools/hooks");
    git(root, "config", "include.path", "../shared.config");
    const written = [
      ...[".git/modules/lib/hooks/a", ".git/modules/vendor/lib/hooks/post-checkout", ".git/modules/vendor/lib/config"],
      ...[
        "vendor/lib/.git",
        "deep/nested/.git/hooks/a",
        "tools/hooks/pre-commit",
        "shared.config",
        ".baton/workspace.yaml",
      ],
    ];
    const moved = [".baton", "tools", "vendor", "vendor/lib", "deep", ".git/modules", ".git/modules/vendor"];
    const changes = [
      ...written.map((path) => `mkdir -p $(dirname ${path}) && echo >> ${path}`),
      ...moved.map((path) => `mv ${path} ${path}.old`),
    ];
    const command = `${trying(changes)} touch tools/a .baton/a vendor/lib/a && cd vendor/lib && ${commit}`;
    expect(await run("bash", { command }, sandboxed)).toMatchObject({ status: "success", output: "[No output.]" });
  });

  test("what no mount can guard is disabled when the command ends", async () => {
    const { run, root, base } = await fixture({ files: { "hooks/a": "" } });
    withCommit(root, "--template=");
    withCommit(join(base, "other"));
    symlinkSync("../hooks", join(root, ".git/hooks"));
    const plant = (path: string) => `printf '#!/bin/sh\\ntouch ${base}/ran' > ${path}; chmod +x ${path}`;
    const command = [
      `rm .git/hooks; mkdir .git/hooks; ${plant(".git/hooks/pre-commit")}`,
      "mkdir .baton; echo 'setup: x' > .baton/workspace.yaml",
      `git init -q sub; cd sub; touch a; ${commit}; git config user.name Kept; cd ..; git add sub 2> /dev/null`,
      `${plant("sub/.git/hooks/pre-commit")}; git -C sub config core.fsmonitor 'touch ${base}/ran'`,
      `mkdir forged; echo 'gitdir: ${base}/other/.git' > forged/.git`,
    ].join("\n");
    const { output } = await run("bash", { command }, sandboxed);
    expect(output.match(/^\[(Settings in )?\S+/gm)).toEqual([
      ...["[.git/hooks", "[.baton/workspace.yaml", "[forged/.git"],
      ...["[Settings in sub/.git/config", "[sub/.git/hooks/pre-commit"],
    ]);
    for (const directory of [root, join(root, "sub")]) git(directory, "commit", "--allow-empty", "-am", "unconfined");
    git(root, "status");
    expect([existsSync(join(base, "ran")), readlinkSync(join(root, ".git/hooks"))]).toEqual([false, "../hooks"]);
    expect(git(join(root, "sub"), "config", "--local", "user.name")).toBe("Kept\n");
    // A worktree that the user adds meanwhile is left alone, and the turn's own repository can still be removed.
    git(root, "worktree", "add", "mine");
    expect((await run("bash", { command: "rm -rf sub" }, sandboxed)).output).toBe("[No output.]");
  });

  test("a .git file does not open another project's repository", async () => {
    const { run, root, base } = await fixture();
    withCommit(join(base, "other"));
    writeFileSync(join(root, ".git"), `gitdir: ${base}/other/.git\n`);
    await run("bash", { command: `touch ${base}/other/.git/planted` }, sandboxed);
    expect(existsSync(join(base, "other/.git/planted"))).toBe(false);
  });

  test("a link in the workspace mounts nothing", async () => {
    const { run, root, base } = await fixture();
    writeFileSync(join(base, "home/config"), "s3cret");
    symlinkSync(join(base, "home"), join(root, ".git"));
    expect((await run("bash", { command: "cat .git/config" }, sandboxed)).output).toContain("No such file");
  });

  test("a node capped at sandboxed confines an approved command too", async () => {
    const { run, base } = await fixture({ maxPermissions: "sandboxed" });
    expect((await run("bash", { command: `touch ${base}/out` }, { level: "ask" })).status).toBe("success");
    expect(existsSync(join(base, "out"))).toBe(false);
  });

  test("a finished command leaves nothing, and ending one ends what left its group", async () => {
    const { run, tools } = await fixture();
    for (let round = 0; round < 20; round++) {
      expect((await run("bash", { command: "echo a" }, sandboxed)).output).toBe("a\n");
    }
    const marker = `600.${process.pid}`;
    const isRunning = () => execFileSync("ps", ["-A", "-o", "args="], { encoding: "utf8" }).includes(`sleep ${marker}`);
    await run("bash", { command: `setsid sleep ${marker} & wait`, background: true }, sandboxed);
    await expect.poll(isRunning, { timeout: 30_000 }).toBe(true);
    await tools.endBackground("s1");
    await expect.poll(isRunning, { timeout: 30_000 }).toBe(false);
  });
});
