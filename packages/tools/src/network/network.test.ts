import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { lookup } from "node:dns/promises";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Policy, Supervisor } from "@baton/protocol";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { probeSandbox } from "../isolation/bubblewrap.ts";
import { type FixtureOptions, fixture } from "../testing.ts";
import { parseAuthority } from "./dial.ts";

vi.mock("node:dns/promises", () => ({ lookup: vi.fn(async () => [{ address: "127.0.0.1", family: 4 }]) }));

test.each([
  ["Example.COM.:443", { host: "example.com", port: 443 }],
  ["0x7f.1:80", { host: "127.0.0.1", port: 80 }],
  ["[::ffff:10.0.0.1]:80", { host: "10.0.0.1", port: 80 }],
  ["[0:0::1]:80", { host: "::1", port: 80 }],
  ["x@example.com:443", undefined],
  ["example.com", undefined],
  ["example.com:0", undefined],
  ["example.com:70000", undefined],
])("the proxy reads %s as %o", (authority, expected) => {
  expect(parseAuthority(authority)).toEqual(expected);
});

async function serve(listener: RequestListener = (_, response) => response.end("served\n")) {
  const server = createServer(listener).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server, "listening");
  const seen = { connections: 0, port: (server.address() as AddressInfo).port };
  server.on("connection", () => seen.connections++);
  return seen;
}

async function session(options?: FixtureOptions) {
  const made = await fixture(options);
  const ask = vi.fn<Supervisor["ask"]>(async () => false);
  const bash = async (command: string, given: Partial<Policy> = {}, input = {}) => {
    const policy: Policy = { level: "sandboxed", allow: [], ...given };
    const supervisor = { ask, policy: () => policy };
    return (await made.run("bash", { command, ...input }, { ...policy, supervisor })).output;
  };
  return { ...made, bash, ask, asked: () => ask.mock.calls.map(([request]) => request) };
}

describe.runIf(await probeSandbox())("from the sandbox", () => {
  test("a listed host is reached, and another asks once for the whole command", async () => {
    const [listed, other] = [await serve(), await serve()];
    const { bash, ask, asked } = await session();
    const allow = [`net(127.0.0.1:${listed.port})`];
    const fetchTwice = (port: number) => `curl -sS 127.0.0.1:${port} & curl -sSp 127.0.0.1:${port}; wait`;
    expect(await bash(fetchTwice(listed.port), { allow })).toBe("served\nserved\n");
    expect(asked()).toEqual([]);

    const rule = `net(127.0.0.1:${other.port})`;
    expect(await bash(fetchTwice(other.port), { allow })).toContain(`The rule ${rule} would allow it.]`);
    expect([other.connections, asked()]).toEqual([
      0,
      [{ summary: `Connect to 127.0.0.1:${other.port}`, rules: [rule] }],
    ]);

    ask.mockImplementation(() => sleep(1200, true));
    expect(await bash(fetchTwice(other.port), { allow }, { timeout_seconds: 1 })).toBe("served\nserved\n");
    expect(asked()).toHaveLength(2);
  });

  test("a name is looked up only once it is allowed, and doesn't open the private address behind it", async () => {
    const server = await serve();
    const { bash, asked } = await session();
    const command = `curl -sS wiki.test:${server.port}`;
    await bash(command);
    expect(lookup).not.toHaveBeenCalled();
    for (const rule of ["net(wiki.test)", "net(*)", "net"]) {
      expect(await bash(command, { allow: [rule] })).toContain("the private address of wiki.test");
    }
    expect(asked().at(-1)?.rules).toEqual([`net(127.0.0.1:${server.port})`]);
    expect(await bash(command, { level: "full", deny: ["net(127.0.0.0/8)"] })).toContain("The deny rule");
    expect(server.connections).toBe(0);
    expect(await bash(command, { allow: ["net(*.test)", "net(127.0.0.0/8)"] })).toBe("served\n");
  });

  test("a net deny rule holds at full, also against a program that ignores the proxy", async () => {
    const [denied, other] = [await serve(), await serve()];
    const { bash, base } = await session();
    const policy = { level: "full", deny: [`net(127.0.0.1:${denied.port})`] } as const;
    await bash(`curl 127.0.0.1:${denied.port}; curl --noproxy '*' 127.0.0.1:${denied.port}`, policy);
    expect(denied.connections).toBe(0);
    expect(await bash(`touch ${base}/outside && curl -sS 127.0.0.1:${other.port}`, policy)).toBe("served\n");
  });

  test("on a capped node only its owner opens a private address", async () => {
    const [open, closed] = [await serve(), await serve()];
    const { bash, ask } = await session({
      maxPermissions: "sandboxed",
      sandbox: { hosts: [`wiki.test:${open.port}`] },
    });
    ask.mockResolvedValue(true);
    expect(await bash(`curl -sS wiki.test:${open.port}`)).toBe("served\n");
    expect(await bash(`curl -sS 127.0.0.1:${closed.port}`, { allow: ["net(127.0.0.1)"] })).toContain("sandbox.hosts");
  });

  test("a session's commands share a loopback and a /tmp, and waiting for its own server asks nothing", async () => {
    const { bash, asked, tools } = await session();
    const server = `require("http").createServer((_, r) => r.end("own")).listen(47613)`;
    await bash(`sleep 0.2; node -e '${server}'`, {}, { background: true });
    await bash("until curl -s localhost:47613 -o /tmp/got; do sleep 0.05; done");
    expect([await bash("cat /tmp/got"), asked()]).toEqual(["own", []]);
    const socket = await tools.connect("s1", 47613);
    expect(socket).toBeDefined();
    socket?.destroy();
  });

  test("npm installs from a registry that a rule names", async () => {
    const manifest = { name: "left", version: "1.0.0" };
    const files = { "package/package.json": JSON.stringify(manifest), "package/index.js": "console.log('installed')" };
    const { bash, root } = await session({ files: { ...files, "package.json": "{}" } });
    execFileSync("tar", ["czf", "left.tgz", "package"], { cwd: root });
    const tarball = readFileSync(join(root, "left.tgz"));
    const integrity = `sha512-${createHash("sha512").update(tarball).digest("base64")}`;
    const { port } = await serve(({ url }, response) => {
      const dist = { integrity, tarball: `http://127.0.0.1:${port}/left.tgz` };
      const packument = { ...manifest, "dist-tags": { latest: "1.0.0" }, versions: { "1.0.0": { ...manifest, dist } } };
      response.end(url === "/left.tgz" ? tarball : JSON.stringify(packument));
    });
    const install = `npm install left --silent --no-audit --no-update-notifier --registry http://127.0.0.1:${port}`;
    const output = await bash(`${install} && node -e 'require("left")'`, { allow: [`net(127.0.0.1:${port})`] });
    expect(output).toBe("installed\n");
  }, 60_000);
});
