import { eventFromJson } from "@baton/protocol";
import { expect, test } from "vitest";
import { type Present, timelineOf } from "./timeline.ts";

type Row = [atMs: number, node: string, type: string, fields?: object];
const spansOf = (...rows: Row[]) => spansAt(undefined, ...rows);

function spansAt(present: Present | undefined, ...rows: Row[]) {
  const records = rows.map(([atMs, node, type, fields], index) => {
    const json = { type, seq: index + 1, atMs: 1000 + atMs, node, ...fields };
    return eventFromJson(json);
  });
  return timelineOf(records, present).spans.map((s) => [s.kind, s.label, s.node, s.startMs, s.durationMs, s.outcome]);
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

test("a failover that 0.1.0 logged ends the running call, once, and a slow clock moves nothing back", () => {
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
    ["failover", "a to b", "b", 10, 530, ""],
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

const running: Row[] = [
  [0, "a", "user_message", prompt],
  [10, "a", "tool_use_start", bash],
  [10, "a", "call_started", { callId: "c" }],
];

test("a command runs until its node is lost, and the failover from then until the next node is at work", () => {
  expect(
    spansOf(
      ...running,
      [27_020, "b", "node_changed", { reason: "failover", from: "a", leftAtMs: 28_010 }],
      [27_115, "b", "tool_result", { callId: "c", status: "unknown" }],
    ).slice(1),
  ).toEqual([
    ["tool", "bash make", "a", 10, 27_000, "unknown"],
    ["failover", "a to b", "b", 27_010, 105, ""],
  ]);
});

test("a model request that was lost with its node is no part of the failover", () => {
  expect(
    spansOf(
      [0, "a", "user_message", prompt],
      [9010, "a", "node_changed", { reason: "failover", from: "a", leftAtMs: 10_000 }],
      [9500, "a", "assistant_message", { model: "p/m", durationMs: 400 }],
    ).slice(1),
  ).toEqual([
    ["model", "", "a", 0, 9000, "lost"],
    ["failover", "a to a", "a", 9000, 10, ""],
    ["model", "p/m", "a", 9100, 400, ""],
  ]);
});

test.each([
  ["moved", "a to b"],
  ["drained", "a to b (drained)"],
])("a session that was %s is drawn as a move, and its wait for a person as none of it", (reason, label) => {
  expect(
    spansOf(
      ...running.slice(0, 2),
      [10, "a", "approval_requested", { callId: "c" }],
      [5020, "b", "node_changed", { reason, from: "a", leftAtMs: 6000 }],
    ).at(-1),
  ).toEqual(["move", label, "b", 5000, 20, ""]);
});

test.each<[string, Row[], Partial<Present>, unknown[]]>([
  ["a command", running, {}, [["tool", "bash make", "a", 10, 4990, "open"]]],
  ["a read", running.slice(0, 2), {}, [["tool", "bash make", "a", 10, 4990, "open"]]],
  ["a model request", running.slice(0, 1), {}, [["model", "", "a", 0, 5000, "open"]]],
  [
    "the wait for another node",
    running,
    { leftAtMs: 3010 },
    [
      ["tool", "bash make", "a", 10, 2000, "unknown"],
      ["placement", "after a", "", 2010, 2990, "open"],
    ],
  ],
  ["nothing in a turn that has ended", [running[0] as Row, [5, "a", "done"]], {}, []],
])("%s grows up to the present", (_, rows, present, expected) => {
  expect(spansAt({ nowMs: 6000, ...present }, ...rows).slice(1)).toEqual(expected);
});

test("a command's time is cut by its questions about hosts, and counted once", () => {
  expect(
    spansOf(
      [0, "a", "tool_use_start", bash],
      [0, "a", "call_started", { callId: "c" }],
      [10, "a", "approval_requested", { callId: "c" }],
      [30, "a", "answered", { answer: { callId: "c", decision: "once" } }],
      [40, "a", "approval_requested", { callId: "c#3" }],
      [60, "a", "answered", { answer: { callId: "c#3", decision: "deny" } }],
      [70, "a", "tool_result", { callId: "c", durationMs: 70 }],
    ).map(([kind, , , , durationMs]) => `${kind} ${durationMs}`),
  ).toEqual(["tool 10", "approval 20", "tool 10", "approval 20", "tool 10"]);
});
