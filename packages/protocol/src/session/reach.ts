import type { Append } from "../gen/baton/v1/link.ts";
import { type Event, type EventType, isUnrecognized } from "./events.ts";

/** What storing an append touches: only the log, the session's files too, or its state. Each costs more than the last. */
export type Reach = "log" | "files" | "state";

/** Every type of record that a holder may write. */
const reaches: Partial<Record<EventType, Reach>> = {
  assistant_message: "log",
  tool_use_start: "log",
  call_started: "log",
  tool_result: "log",
  background_ended: "log",
  tasks_updated: "log",
  retry: "log",
  compacted: "log",
  context: "log",
  notice: "log",
  error: "log",
  checkpoint: "files",
  user_message: "state",
  approval_requested: "state",
  question_asked: "state",
  answered: "state",
  subagent_started: "state",
  agent_commands: "state",
  rewound: "state",
  cloned: "state",
  checked: "state",
  pushed: "state",
  done: "state",
};

/** A record of a later release goes into the log as it is, and means nothing more until a coordinator knows it. */
export function isHoldersRecord(record: Event): boolean {
  return reaches[record.type] !== undefined || isUnrecognized(record);
}

/** The node batches appends by this, and the coordinator picks the cheapest way to store them. */
export function reachOf(records: readonly Event[], append: Pick<Append, "release" | "handledItemIds">): Reach {
  if (append.release || append.handledItemIds.length > 0 || records.length === 0) return "state";
  if (records.some(({ type }) => reaches[type] === "state")) return "state";
  const hasFiles = (record: Event): boolean =>
    reaches[record.type] === "files" || (record.type === "tool_result" && record.images.length > 0);
  return records.some(hasFiles) ? "files" : "log";
}
