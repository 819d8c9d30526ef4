import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { fixture } from "../testing.ts";
import { probeSandbox } from "./sandbox.ts";

const sandboxed = { level: "sandboxed" } as const;

test("without a sandbox, commands are refused whatever the rules", async () => {
  const { tools, judge } = await fixture();
  tools.hasSandbox = async () => false;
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

  test("git can commit, but its hooks and config stay", async () => {
    const { run, root } = await fixture({ files: { a: "" } });
    execFileSync("git", ["init", "-q"], { cwd: root });
    mkdirSync(join(root, ".git/hooks"), { recursive: true });
    const config = readFileSync(join(root, ".git/config"), "utf8");
    const commit = "git add a && git -c user.name=a -c user.email=a@b.test -c commit.gpgsign=false commit -qm a";
    expect((await run("bash", { command: commit }, sandboxed)).status).toBe("success");
    for (const command of ["touch .git/hooks/pre-commit", "git config core.pager x", "mv .git old"]) {
      expect((await run("bash", { command }, sandboxed)).status).toBe("error");
    }
    expect(readFileSync(join(root, ".git/config"), "utf8")).toBe(config);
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
