import { type ChatPrompt, Incoming, Pending } from "@baton/protocol";
import { expect, test } from "vitest";
import { answerIn, promptFor } from "./prompts.ts";

const prompts: ChatPrompt[] = [];
for (const [sessionId, call] of [
  ["own", { callId: "pick", kind: "question", questions: [{ text: "Which?", options: ["x", "y"] }] }],
  ["older", { callId: "build", rules: ["bash(make*)"] }],
  ["newer", { callId: "ship" }],
] as [string, Partial<Pending>][]) {
  prompts.push(promptFor(sessionId, Pending.create({ ...call, sessionId }), { prompts, lastNumber: 0 }));
}

function answered(message: Partial<Incoming>, hasButtons = false) {
  const kind = answerIn(Incoming.create(message), { prompts, sessionId: "own" }, hasButtons)?.action?.kind;
  if (kind?.$case !== "answer") return undefined;
  const { callId, decision, replies } = kind.value;
  return [callId, decision, ...replies.flatMap(({ values }) => values)].join(" ");
}

test.each([
  ["2", "pick reply y"],
  ["3", "build once"],
  ["６", "build always"],
  ["8", "ship deny"],
  ["neither", "pick reply neither"],
  ["/etc/hosts", "pick reply /etc/hosts"],
  ["/approve", "ship once"],
  ["/deny", "pick deny"],
  ["/approve twice", undefined],
  ["/stop", undefined],
])("with three prompts open, %j is %s", (text, expected) => {
  expect(answered({ text })).toBe(expected);
});

test("where there are buttons, a number approves nothing", () => {
  expect(answered({ text: "3" }, true)).toBe("pick reply 3");
  expect(answered({ button: `${prompts[1]?.id}:0` }, true)).toBe("build once");
  expect(answered({ button: "gone:0" }, true)).toBeUndefined();
});
