import type { Event } from "@baton/protocol";
import { expect, test } from "vitest";
import { Conversation } from "./conversation.ts";

test("a compaction keeps the newest standing context, and lets a directory's instructions be shown again", () => {
  const conversation = new Conversation();
  const records = [
    ...[
      ["user", "Mine"],
      ["repository", "Old status"],
      ["directory", "Early"],
      ["repository", "New status"],
      ["directory", "Late"],
    ].map(([subject, text]) => ({ type: "context", subject, text })),
    { type: "compacted", summary: "Summary", throughSeq: 4 },
  ];
  for (const [index, record] of records.entries()) conversation.apply({ ...record, seq: index + 1 } as Event);
  const { messages, directoryInstructions } = conversation.history;
  expect(messages.map((message) => "text" in message && message.text.split("\n")[1])).toEqual([
    "Summary",
    "Mine",
    "New status",
    "Late",
  ]);
  expect([...directoryInstructions.keys()]).toEqual(["Late"]);
});
