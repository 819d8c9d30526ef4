import { type EventOf, eventFromJson } from "@baton/protocol";
import { expect, test } from "vitest";
import { TurnSpans } from "./turn-spans.ts";

type Row = [atMs: number, node: string, type: string, fields?: object];
const reply = { model: "p/m", durationMs: 10 };
const turnSpan = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
const failover = { reason: "failover" };

test.each<[string, Row[], unknown[]]>([
  [
    "each node that does some work",
    [
      [30, "a", "assistant_message", reply],
      [100, "b", "node_changed", failover],
      [150, "b", "assistant_message", reply],
    ],
    [
      ["a", 1, 20],
      ["b", 100, 140],
    ],
  ],
  [
    "no time that a lost node kept the turn",
    [
      [100, "a", "node_changed", failover],
      [150, "a", "assistant_message", reply],
    ],
    [["a", 100, 140]],
  ],
  [
    "no wait for a person",
    [
      [5, "a", "approval_requested", { callId: "c" }],
      [100, "a", "node_changed", failover],
      [900, "a", "answered", { answer: { callId: "c", decision: "deny" } }],
      [950, "a", "assistant_message", reply],
    ],
    [["a", 1, 5]],
  ],
])("assignment spans cover %s", (_, rows, expected) => {
  const records = [[1, "a", "user_message", { turnSpan }] as Row, ...rows].map(([atMs, node, type, fields], index) => {
    const json = { type, seq: index + 1, atMs, node, ...fields };
    return eventFromJson(json);
  });
  const fold = new TurnSpans({ agent: "baton", model: "p/m" }, records[0] as EventOf<"user_message">);
  const assignments = records.flatMap((record) => fold.apply(record)).filter(({ name }) => name === "assignment");
  expect(assignments.map(({ node, startMs, endMs }) => [node, startMs, endMs])).toEqual(expected);
});
