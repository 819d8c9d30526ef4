import { expect, test } from "vitest";
import { contentTextOf, describeCall, merge, type Reported, summaryOf } from "./calls.ts";
import { isNoLoginOrCache } from "./declared.ts";
import { Form } from "./questions.ts";

const tools = {
  show: (path: string) => path.replace(/^\/w(\/|$)/, "") || ".",
  diff: (path: string, before: string, after: string) => `${path}: -${before} +${after}`,
};
const command = (command: string) => ({ kind: "command", command });
const diff = (path: string, oldText: string | null) => ({ type: "diff" as const, path, oldText, newText: "new" });

test.each<[string, Reported, string, object]>([
  ["a command", { kind: "execute", rawInput: { command: "ls" } }, "bash", command("ls")],
  [
    "a shell's script",
    { kind: "execute", rawInput: { command: ["/bin/bash", "-lc", "a; b"] } },
    "bash",
    command("a; b"),
  ],
  ["words", { kind: "execute", rawInput: { command: ["echo", "a; it's"] } }, "bash", command("echo 'a; it'\\''s'")],
  [
    "a shell of the workspace's",
    { kind: "execute", rawInput: { command: ["./sh", "-c", "ls"] } },
    "bash",
    command("./sh -c ls"),
  ],
  ["a command with only a title", { kind: "execute", title: "ls" }, "bash", command("")],
  ["a new file", { kind: "edit", content: [diff("/w/a", null)] }, "write_file", { kind: "write", paths: ["/w/a"] }],
  [
    "every file of a patch",
    { kind: "edit", locations: [{ path: "/w/a" }], content: [diff("/w/a", "x"), diff("/etc/b", "x")] },
    "edit_file",
    { kind: "write", paths: ["/w/a", "/etc/b"] },
  ],
  ["an edit with no path", { kind: "edit", title: "Edit" }, "edit_file", { kind: "unstated" }],
  ["a search", { kind: "search", rawInput: { pattern: "x" } }, "search_files", { kind: "read", paths: ["."] }],
  [
    "a fetch",
    { kind: "fetch", rawInput: { url: "https://A.example/x" } },
    "web_fetch",
    { kind: "fetch", host: "a.example" },
  ],
  ["a named tool", { kind: "other", name: "mcp__db__query" }, "mcp__db__query", { kind: "external" }],
  ["anything else", { title: "Do: a thing" }, "Do", { kind: "unstated" }],
])("%s is judged as Baton's own call would be", (_, call, name, access) => {
  expect(describeCall(call, tools)).toMatchObject({ name, access });
});

test("an input that the log can't hold is reduced to its command", () => {
  const deep = JSON.parse(`${"[".repeat(100)}${"]".repeat(100)}`);
  expect(describeCall({ kind: "execute", rawInput: { deep, command: "ls" } }, tools).input).toEqual({ command: "ls" });
});

test("an approval shows the whole command, its directory, and every path", () => {
  const long = `echo ${"x".repeat(10_000)}; rm y`;
  expect(summaryOf({ kind: "execute", title: "echo", rawInput: { command: long, cwd: "/etc" } }, tools)).toBe(
    `${long}\n(in /etc)`,
  );
  expect(summaryOf({ kind: "edit", content: [diff("/w/a", "old"), diff("/b", null)] }, tools)).toMatch(
    /^Edit a, \/b\n.*-old \+new/,
  );
});

test("an empty field doesn't erase what was said before, and a fence is taken off", () => {
  const content = [{ type: "content" as const, content: { type: "text" as const, text: "```console\nout\n```" } }];
  const call = merge({ rawInput: { command: "ls" }, title: "A" }, { rawInput: {}, title: null, content });
  expect([call.rawInput, call.title, contentTextOf(call)]).toEqual([{ command: "ls" }, "A", "out\n"]);
});

test("a form becomes questions, and their answers fill it in", () => {
  const form = new Form("Some questions", {
    properties: {
      colour: { type: "string", description: "Which colour?", oneOf: [{ const: "r", title: "Red" }] },
      colour_custom: { type: "string" },
      sizes: { type: "array", title: "Sizes", items: { type: "string", enum: ["S", "L"] } },
      sure: { type: "boolean" },
      count: { type: "integer" },
    },
  });
  expect(form.questions).toEqual([
    { text: "Some questions\nWhich colour?", options: ["Red"], multiple: false },
    { text: "Sizes", options: ["S", "L"], multiple: true },
    { text: "sure", options: ["Yes", "No"], multiple: false },
    { text: "count", options: [], multiple: false },
  ]);
  const fill = (...answers: string[][]) => form.fill(answers.map((values) => ({ values })));
  expect(fill(["red"], ["S", "L"], ["No"], ["3"])).toEqual({ colour: "r", sizes: ["S", "L"], sure: false, count: 3 });
  expect(fill(["Mauve"])).toEqual({ colour_custom: "Mauve" });
});

test("a declared agent's logins and caches stay on its node", () => {
  const stay = "auth.json .credentials.json oauth_creds.json a/tokens.db api_key github-token.txt cache/x .env id.pem";
  const follow = "sessions/1.jsonl history.db authors.md conversations/keyboard.json";
  expect(`${stay} ${follow}`.split(" ").filter(isNoLoginOrCache)).toEqual(follow.split(" "));
});
