import { BatonError } from "@baton/protocol";
import fc from "fast-check";
import { expect, test } from "vitest";
import { parseInput } from "./slash.ts";

const queued = (text: string) => ["say", { text, mode: "queue" }];

test.each([
  ["/queue", "queueList", {}],
  ["/Q  LIST\r\n", "queueList", {}],
  ["/queue rm 2", "queueRemove", { position: 2 }],
  ["/queue move 3 1", "queueMove", { target: { position: 3 }, to: 1 }],
  ["/queue edit 1 two\nlines", "queueEdit", { target: { position: 1 }, text: "two\nlines" }],
  ["/queue clear", "queueClear", {}],
  ["/queue clear the logs", ...queued("clear the logs")],
  ["/queue rm 2 old files", ...queued("rm 2 old files")],
  ["/queue move 2 files to src", ...queued("move 2 files to src")],
  ["/queue add list", ...queued("list")],
  ["/steer Use Tabs", "say", { text: "Use Tabs", mode: "steer" }],
  ["/etc/hosts is wrong", "say", { text: "/etc/hosts is wrong", mode: undefined }],
  ["  indented\n", "say", { text: "  indented\n" }],
  ["/BUSY Steer", "update", { busyMode: "steer" }],
  ["/agent codex openai/gpt-5", "update", { agent: "codex", model: "openai/gpt-5" }],
  ["/fallback codex, ollama/qwen3", "update", { fallback: ["codex", "ollama/qwen3"] }],
  ["/approve", "answer", { decision: "once" }],
  ["/deny Not That", "answer", { decision: "deny", why: "Not That" }],
  ["/move Build-2 --yes", "move", { node: "Build-2", copyDirectory: true }],
  ["/permissions allow bash(npm test*)", "update", { allow: ["bash(npm test*)"] }],
] as [string, string, object][])("%j is %s", (text, $case, value) => {
  expect(parseInput(text)).toMatchObject({ action: { kind: { $case, value } } });
});

test.each(["/queue rm", "/queue add", "/queue edit 1", "/queue move 1", "/steer", "/move"])(
  "%s prints its usage",
  (text) => {
    expect(parseInput(text)).toEqual({ reply: expect.stringMatching(/^Usage: /) });
  },
);

test.each([
  ["/queue rm 0", "numbered from 1"],
  ["/queue move 1 -2", "numbered from 1"],
  ["/busy loudly", "interrupt, queue, steer, status"],
  ["/stpo", "Did you mean /stop?"],
  ["/new thing", "takes nothing"],
])("%s is refused with what would be right", (text, advice) => {
  expect(() => parseInput(text)).toThrow(advice);
});

test("any text is read, or refused with a message for the user", () => {
  const word = fc.constantFrom(
    "/queue",
    "/q",
    "/busy",
    "/answer",
    "rm",
    "edit",
    "move",
    "1",
    "-1",
    "99999999999",
    "|",
    "\n",
    "__proto__",
  );
  const text = fc.array(fc.oneof(word, fc.string({ unit: "binary" }))).map((parts) => parts.join(" "));
  fc.assert(
    fc.property(text, (input) => {
      try {
        expect(Object.keys(parseInput(input))[0]).toMatch(/^(action|show|reply)$/);
      } catch (error) {
        expect(error).toBeInstanceOf(BatonError);
      }
    }),
    { numRuns: 2000 },
  );
});
