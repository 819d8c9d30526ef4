import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { permissionLevels } from "@baton/protocol";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { type FixtureOptions, fixture, git } from "../testing.ts";
import { probeSandbox } from "./bubblewrap.ts";

/** A guest, and another session's repository beside it. */
async function guest(options?: FixtureOptions) {
  const made = await fixture({ root: "home/workspaces/s1", isGuest: true, ...options });
  const other = join(made.base, "home/workspaces/s2");
  mkdirSync(other);
  writeFileSync(join(other, "plan-s3cret"), "s3cret");
  git(other, "init");
  git(other, "add", ".");
  return { ...made, other };
}

test("a guest gets no directory of the node", async () => {
  await expect(fixture({ isGuest: true })).rejects.toThrow("--send");
});

test("a guest's file tools stay in its workspace at full, and don't say where a link leads", async () => {
  const { judge, root, other } = await guest();
  symlinkSync(other, join(root, "link"));
  for (const [tool, input] of [
    ["read_file", { path: "../s2/plan-s3cret" }],
    ["list_directory", { path: "link" }],
    ["search_files", { path: "~", pattern: "." }],
    ["glob_files", { pattern: "../*" }],
    ["write_file", { path: "/etc/baton-test", content: "" }],
  ] as const) {
    const call = await judge(tool, input, { level: "full", allow: ["*"] });
    expect(call).toEqual({ verdict: "deny", message: expect.stringContaining("shared node") });
    expect(JSON.stringify(call)).not.toContain(other);
  }
});

describe.runIf(await probeSandbox())("a guest's commands", () => {
  test.each(permissionLevels.slice(1))("see no other files, processes or keys at %s", async (level) => {
    onTestFinished(() => void vi.unstubAllEnvs());
    vi.stubEnv("DEPLOY_TOKEN", "s3cret");
    vi.stubEnv("DATABASE_URL", "postgres://user:s3cret@db/app");
    const { run, other, root, base } = await guest();
    const command = `cat ${other}/*; env; ls ${import.meta.dirname} || echo hidden; ls ${base}/home/workspaces
      test -d /proc/${process.pid} || echo alone; touch mine ${base}/outside`;
    const { output } = await run("bash", { command }, { level });
    expect(output).toContain("hidden\ns1\nalone\n");
    expect(output).not.toContain("s3cret");
    expect([join(root, "mine"), join(base, "outside")].map(existsSync)).toEqual([true, false]);
  });

  test("have the network at full, a home, git, and what the node's owner shows", async () => {
    const server = createServer((socket) => socket.end("open\n")).listen(0, "127.0.0.1");
    onTestFinished(() => void server.close());
    await once(server, "listening");
    const { run } = await guest({ sandbox: { read: [import.meta.dirname] } });
    await run("bash", {
      command: "git config --global user.name me && git init -q && git config user.email me@x.test",
    });
    const { port } = server.address() as AddressInfo;
    const command = `git config user.name; cat < /dev/tcp/127.0.0.1/${port}; cd ${import.meta.dirname} && ls guest.ts`;
    expect((await run("bash", { command })).output).toBe("me\nopen\nguest.ts\n");
  });

  test("see a Node that lies in its user's home, with its packages and libraries, and nothing beside them", async () => {
    const prefix = mkdtempSync(join(tmpdir(), "baton-local-"));
    const { execPath } = process;
    onTestFinished(() => {
      process.execPath = execPath;
      vi.restoreAllMocks();
      rmSync(prefix, { recursive: true });
    });
    const shown = ["bin/node", "lib/libuv.so.1.0", "lib/node_modules/npm/cli.js"];
    for (const name of [...shown, "bin/deploy", "lib/python/keys.py", "lib/libmine.so", "history"]) {
      mkdirSync(dirname(join(prefix, name)), { recursive: true });
      writeFileSync(join(prefix, name), "");
    }
    const links = { "bin/npm": "../lib/node_modules/npm/cli.js", "lib/libuv.so.1": "libuv.so.1.0" };
    for (const [name, target] of Object.entries({ ...links, "bin/keys": "../lib/python/keys.py" }))
      symlinkSync(target, join(prefix, name));
    process.execPath = join(prefix, "bin/node");
    vi.spyOn(process.report, "getReport").mockReturnValue({ sharedObjects: [`${prefix}/bin/../lib/libuv.so.1`] });
    vi.resetModules();
    const { fixture } = await import("../testing.ts");
    const { run } = await fixture({ root: "home/workspaces/s1", isGuest: true });
    const { output } = await run("bash", { command: `cd ${prefix} && find -L * -type f` });
    expect(output.trim().split("\n").sort()).toEqual([...shown, ...Object.keys(links)].sort());
  });

  test("can't lead Baton's own git and searches to other files", async () => {
    const { run, toolbox, root, other } = await guest({ files: { "a/mine": "found" } });
    git(root, "init");
    symlinkSync(join(other, ".git/index"), join(root, ".git/index"));
    const { repository } = await toolbox.projectKnowledge();
    expect(repository).toContain("?? a/");
    expect(repository).not.toContain("s3cret");
    expect((await run("search_files", { pattern: "found" })).output).toBe("a/mine:1:found");
    expect((await run("glob_files", { pattern: "a/*" })).output).toBe("a/mine");
  });
});
