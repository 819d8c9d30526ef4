import { Control, type Event, type EventBody, type Toolbox } from "@baton/protocol";
import { systemClock } from "@baton/runtime";
import { expect, test } from "vitest";
import { Conversation } from "../log/conversation.ts";
import type { Host } from "./host.ts";
import { Inbox } from "./inbox.ts";
import { runCalls } from "./run-calls.ts";

/** Runs calls named "read…" or "write…", and returns all that happened, in order. */
async function trace(names: string[]) {
  const happened: string[] = [];
  const conversation = new Conversation();
  const append = (...bodies: EventBody[]) => {
    for (const body of bodies) conversation.apply({ ...body, node: "a", seq: conversation.head + 1 } as Event);
  };
  const toolbox: Toolbox = {
    specs: [],
    judge: async (name) => ({
      verdict: "allow",
      hasSideEffects: name.startsWith("write"),
      summary: "",
      rules: [],
      async run() {
        happened.push(`start ${name}`);
        await new Promise(setImmediate);
        happened.push(`end ${name}`);
        return { status: "success", output: "" };
      },
    }),
  };
  const log = {
    append,
    appendWithFiles: (bodies: EventBody[]) => append(...bodies),
    commit: async () => void happened.push("commit"),
  };
  const confirmLease = async () => void happened.push("lease");
  for (const name of names)
    append({ type: "tool_use_start", callId: name, name, input: {}, problem: "", opaque: "", setup: false });
  await runCalls({
    conversation,
    toolbox,
    log,
    confirmLease,
    clock: systemClock,
    inbox: new Inbox(Control.create()),
  } as Host);
  return happened.join(", ");
}

test("adjacent reads run together and wait for no commit", async () => {
  expect(await trace(["read1", "read2"])).toBe("start read1, start read2, end read1, end read2");
});

test("a call with side effects runs alone, after its start is committed and the lease confirmed", async () => {
  expect(await trace(["read1", "write", "read2"])).toBe(
    "start read1, end read1, commit, lease, start write, end write, start read2, end read2",
  );
});
