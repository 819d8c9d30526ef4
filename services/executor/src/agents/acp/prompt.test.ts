import { Conversation } from "@baton/agent";
import { AssistantMessage, type Event, type EventBody, ToolResult, ToolUseStart, UserMessage } from "@baton/protocol";
import { expect, test } from "vitest";
import { promptAfter } from "./prompt.ts";

const user = (text: string): EventBody => ({ type: "user_message", ...UserMessage.create({ text }) });
const reply = (text: string): EventBody => ({
  type: "assistant_message",
  ...AssistantMessage.create({ text, agent: "x" }),
});
const context = (subject: "machine" | "project", text: string): EventBody => ({
  type: "context",
  subject,
  text,
  durationMs: 0,
});
const use = (callId: string): EventBody => ({
  type: "tool_use_start",
  ...ToolUseStart.create({ callId, name: "bash", agent: "x" }),
});
const result = (callId: string, output: string): EventBody => ({
  type: "tool_result",
  ...ToolResult.create({ callId, output }),
});
const round = (id: string, output: string) => [reply(""), use(id), result(id, output)];

function promptFor(knownSeq: number, ...bodies: EventBody[]) {
  const conversation = new Conversation();
  for (const body of bodies) conversation.apply({ ...body, seq: conversation.head + 1 } as Event);
  return promptAfter(conversation, knownSeq);
}

test("an agent that is up to date gets the new message, and is not told of the project", () => {
  const { texts } = promptFor(
    2,
    user("one"),
    reply("1"),
    user("two"),
    context("machine", "Node b."),
    context("project", "Rules."),
  );
  expect(texts).toEqual(["two", "<context>\nNode b.\n</context>"]);
});

test("its own command goes alone, and what was left out is still owed", () => {
  expect(promptFor(0, user("/review src"), context("machine", "Node a."))).toMatchObject({
    texts: ["/review src"],
    isPartial: true,
  });
  expect(promptFor(0, user("/etc/hosts is wrong"), context("machine", "Node a.")).texts).toHaveLength(2);
});

test("a result that came after a later reply is told with its call", () => {
  const { texts } = promptFor(1, user("go"), reply("a"), use("slow"), reply("b"), result("slow", "late"));
  expect(texts).toEqual([
    expect.stringMatching(/CALL bash {}\n\nRESULT: late\n\nAGENT: b/),
    expect.stringMatching(/^Go on/),
  ]);
});

test("a hand-over of any length is bounded, and keeps the task, the request, the task list and the latest rounds", () => {
  const request = `REQUEST ${"r".repeat(100_000)} END`;
  const rounds = (name: string) =>
    Array.from({ length: 2000 }, (_, n) => round(`${name}${n}`, `${name}-${n} ${"o".repeat(5000)}`));
  const tasks: EventBody = { type: "tasks_updated", tasks: [{ text: "Ship it", status: "pending" }] };
  const log = [
    user("THE TASK"),
    ...rounds("old").flat(),
    reply("AN ANSWER"),
    user(request),
    tasks,
    ...rounds("new").flat(),
  ];
  const [text = ""] = promptFor(0, ...log).texts;
  expect(text).toMatch(/taking over.*THE TASK.*left out.*AN ANSWER.*REQUEST.*left out.*new-1999.*Ship it/s);
  expect(text.includes(request)).toBe(true);
  expect(text.length - request.length).toBeLessThan(120_000);
});
