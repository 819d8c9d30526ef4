import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { parseRule } from "@baton/protocol";
import { expect, test } from "vitest";
import { fixture } from "../testing.ts";
import { allowsHost } from "./hosts.ts";

const bash = (command: string) => ["bash", { command }] as const;
const file = (tool: string, path: string, more = {}) => [tool, { path, ...more }] as const;

test.each([
  ["bash(git push*)", bash("git push -f"), true],
  ["bash(git push*)", bash("ls && echo $(git 'push')"), true],
  ["bash(git push*)", bash("for r in a b; do X=1 /usr/bin/git  push $r; done"), true],
  ["bash(git push*)", bash("timeout 5 env -i git push"), true],
  ["bash(git push*)", bash("sudo bash -lc 'cd x; eval git push'"), true],
  ["bash(git push*)", bash("git status; echo git push"), false],
  ["bash(rm *)", bash("ls | xargs rm"), true],
  ["bash", bash("ls"), true],
  ["read_file(.env)", file("read_file", "sub/../.env"), true],
  ["read_file(.env)", file("read_file", "link"), true],
  ["read_file(link)", file("read_file", ".env"), true],
  ["read_file(.env)", file("edit_file", ".env", { old_text: "a", new_text: "b" }), true],
  ["read_file(.env)", bash("cat ./.env"), true],
  ["read_file(.env)", file("read_file", "sub/.env"), false],
  ["read_file(**/.env)", file("read_file", "sub/.env"), true],
  ["read_file(sub)", file("list_directory", "sub/deep"), true],
  ["read_file(~/**)", file("read_file", "~/.ssh/id"), true],
  ["edit_file(sub/**)", file("write_file", "sub/a", { content: "" }), true],
  ["write_file(sub/**)", bash("echo > sub/a"), true],
  ["write_file(sub/**)", file("read_file", "sub/a"), false],
  ["net(*.example.test)", ["web_fetch", { url: "https://A.example.test./x" }], true],
  ["net(example.test:80)", ["web_fetch", { url: "https://example.test" }], false],
  ["web_*", ["web_fetch", { url: "https://example.test" }], true],
] as const)("--deny %s, at full with every rule: %j is refused: %s", async (rule, [tool, input], isRefused) => {
  const { judge, root } = await fixture({ files: { ".env": "a" } });
  symlinkSync(".env", join(root, "link"));
  const call = await judge(tool, input, { level: "full", allow: ["*"], deny: [rule] });
  expect(call).toMatchObject(
    isRefused ? { verdict: "deny", message: expect.stringContaining(rule) } : { verdict: "allow" },
  );
});

test("a node's own deny rule holds for searches and for outside agents", async () => {
  const { run, toolbox } = await fixture({ deny: ["read_file(.env)"], files: { ".env": "key", open: "key" } });
  expect((await run("search_files", { pattern: "key" })).output).toBe("open:1:key");
  const decision = await toolbox
    .outside()
    .judge("read_file", { kind: "read", paths: [".env"] }, { level: "full", allow: [] });
  expect(decision.verdict).toBe("deny");
});

test.each([
  ["example.test", "example.test", 22, true],
  ["example.test:443", "example.test", 22, false],
  ["*.example.test", "a.b.example.test", 443, true],
  ["*.example.test", "example.test.other.test", 443, false],
  ["*.example.test", "badexample.test", 443, false],
  ["*", "8.8.8.8", 443, true],
  ["*", "169.254.169.254", 80, false],
  ["*", "localhost", 80, false],
  ["10.0.0.0/8", "10.1.2.3", 80, true],
  ["10.0.0.0/8", "fd00::1", 80, false],
  ["[fd00::/8]:80", "fd00::1", 80, true],
])("net(%s) allows %s at port %i: %s", (pattern, host, port, expected) => {
  expect(allowsHost(pattern, { host, port })).toBe(expected);
});

test.each(["net(https://example.test)", "net(example.test/path)", "net(10.*)", "net(a b)"])("%s is no rule", (text) => {
  expect(parseRule(text)).toBeUndefined();
});
