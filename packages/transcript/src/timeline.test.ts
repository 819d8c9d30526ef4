import { eventFromJson } from "@baton/protocol";
import { expect, test } from "vitest";
import { timelineOf } from "./timeline.ts";

function spansOf(...rows: [atMs: number, node: string, type: string, fields?: object][]) {
  const records = rows.map(([atMs, node, type, fields], index) => {
    const json = { type, seq: index + 1, atMs: 1000 + atMs, node, ...fields };
    return eventFromJson(json);
  });
  return timelineOf(records).spans.map((s) => [s.kind, s.label, s.node, s.startMs, s.durationMs, s.outcome]);
}

const prompt = { acceptedAtMs: 1000 };
const bash = { callId: "c", name: "bash", input: { command: "make" } };

test("a turn with an approval, a command and its checkpoint", () => {
  expect(
    spansOf(
      [5, "a", "user_message", prompt],
      [5, "a", "node_changed", { reason: "placed" }],
      [100, "a", "assistant_message", { model: "p/m", durationMs: 90 }],
      [100, "a", "tool_use_start", bash],
      [101, "a", "approval_requested", { callId: "c" }],
      [300, "a", "answered", { answer: { callId: "c", decision: "once" } }],
      [301, "a", "call_started", { callId: "c" }],
      [370, "a", "tool_result", { callId: "c", durationMs: 50 }],
      [370, "a", "checkpoint", { changedFiles: 2, durationMs: 19 }],
      [380, "a", "done"],
      [900, "b", "node_changed", { reason: "moved", from: "a" }],
    ),
  ).toEqual([
    ["placement", "", "a", 0, 5, ""],
    ["model", "p/m", "a", 10, 90, ""],
    ["approval", "bash make", "a", 101, 199, ""],
    ["tool", "bash make", "a", 301, 50, ""],
    ["checkpoint", "2 changed", "a", 351, 19, ""],
  ]);
});

test("a failover ends the running call, once, and a slow clock moves nothing back", () => {
  expect(
    spansOf(
      [0, "a", "user_message", prompt],
      [10, "a", "tool_use_start", bash],
      [10, "a", "call_started", { callId: "c" }],
      [500, "b", "node_changed", { reason: "failover", from: "a" }],
      [540, "b", "context", { subject: "arrival", durationMs: 30 }],
      [200, "b", "tool_result", { callId: "c", status: "unknown" }],
      [200, "b", "subagent_started", { callId: "d", childId: "child" }],
    ).slice(1),
  ).toEqual([
    ["tool", "bash make", "a", 10, 490, "unknown"],
    ["failover", "a to b", "b", 10, 490, ""],
    ["restore", "", "b", 510, 30, ""],
    ["subagent", "", "b", 540, 0, "open"],
  ]);
});

test("the wait before a retry is not counted as the next request", () => {
  expect(
    spansOf(
      [0, "a", "user_message", prompt],
      [20, "a", "retry", { message: "Busy.", delayMs: 500 }],
      [530, "a", "retry", { message: "Busy.", delayMs: 1000 }],
    ).slice(1),
  ).toEqual([
    ["model", "Busy.", "a", 0, 20, "retried"],
    ["model", "Busy.", "a", 520, 10, "retried"],
  ]);
});
