import { Append, encodeEvents, eventFromJson } from "@baton/protocol";
import { expect, test } from "vitest";
import { type Incoming, readAppend } from "./accept.ts";
import { Scenario } from "./testing.ts";

const reply = { type: "assistant_message", text: "Hi." } as const;
const done = { type: "done", reason: "completed" } as const;

test.each<[string, (scenario: Scenario) => Incoming, string]>([
  ["the holder's next records", (s) => s.nextAppend([reply]), "accepted"],
  ["an earlier epoch", (s) => ({ ...s.nextAppend([reply]), epoch: 0 }), "fenced"],
  ["another node", (s) => ({ ...s.nextAppend([reply]), nodeId: "b" }), "fenced"],
  ["a resend", (s) => sent(s, s.nextAppend([reply])), "stored"],
  ["a resend of the turn's end", (s) => sent(s, s.nextAppend([done])), "stored"],
  ["a gap in the log", (s) => skipping(s.nextAppend([reply, reply])), "broken"],
  ["a message that nobody sent", (s) => s.nextAppend([{ type: "user_message", itemId: "x" }]), "broken"],
  ["a subagent with the wrong id", (s) => s.nextAppend([{ type: "subagent_started", childId: "x" }]), "broken"],
  ["an end while a steer waits", (s) => s.type("/steer wait") && s.nextAppend([done]), "steer_waiting"],
])("%s", (_, append, verdict) => {
  const scenario = new Scenario();
  scenario.type("go");
  const incoming = append(scenario);
  const { head } = scenario.view();
  expect(scenario.receive(incoming)).toBe(verdict);
  expect(scenario.view().head).toBe(verdict === "accepted" ? head + 1 : head);
});

function sent(scenario: Scenario, append: Incoming) {
  scenario.receive(append);
  return append;
}

const skipping = (append: Incoming) => ({ ...append, records: append.records.slice(1) });

test.each<[string, object[], boolean]>([
  ["consecutive records", [reply, { ...done, seq: 2 }], true],
  ["a record after `done`", [done, { ...reply, seq: 2 }], false],
  ["a repeated number", [reply, reply], false],
  ["another session's record", [{ ...reply, sessionId: "other" }], false],
  ["a record that only coordinators write", [{ type: "node_changed" }], false],
])("reading %s", (_, bodies, wellFormed) => {
  const records = encodeEvents(
    bodies.map((body) => eventFromJson({ sessionId: "s", epoch: 1, seq: 1, ...body } as object)),
  );
  expect(readAppend("a", Append.create({ sessionId: "s", epoch: 1, records })) !== undefined).toBe(wellFormed);
});
