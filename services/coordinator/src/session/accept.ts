import { childIdOf } from "@baton/agent";
import {
  type Append,
  type AppendResults_Result,
  decodeEvents,
  type Event,
  type EventType,
  Pending,
} from "@baton/protocol";
import type { Draft } from "./draft.ts";
import { release } from "./placement/assign.ts";
import { spawn } from "./placement/subagents.ts";
import { closeTurn, nextPrompt } from "./placement/turns.ts";
import { type Scene, workspaceOwner } from "./scene.ts";
import { steersOf } from "./state.ts";

export interface Incoming extends Omit<Append, "records"> {
  nodeId: string;
  bytes: Uint8Array;
  records: Event[];
}

/** What storing a record touches: only the log, the session's files too, or its state. Holders write no others. */
const reaches: Partial<Record<EventType, "log" | "files" | "state">> = {
  assistant_message: "log",
  tool_use_start: "log",
  call_started: "log",
  tool_result: "log",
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
  done: "state",
};

/** Undefined if the append could never be stored, whatever the session's state. */
export function readAppend(nodeId: string, append: Append): Incoming | undefined {
  let records: Event[];
  try {
    records = decodeEvents(append.records);
  } catch {
    return undefined;
  }
  const [first] = records;
  const wellFormed = records.every(
    (record, index) =>
      record.sessionId === append.sessionId &&
      record.epoch === append.epoch &&
      record.node === first?.node &&
      record.seq === first.seq + index &&
      reaches[record.type] !== undefined &&
      (record.type !== "done" || index === records.length - 1),
  );
  return wellFormed && !append.gaveUp ? { ...append, nodeId, bytes: append.records, records } : undefined;
}

export function imageHashes(records: readonly Event[]): string[] {
  return records.flatMap((record) =>
    record.type === "tool_result" ? record.images.flatMap(({ chunks }) => chunks) : [],
  );
}

export function reachOf({ records, release, handledItemIds }: Incoming): "log" | "files" | "state" {
  const all = records.map(({ type }) => reaches[type]);
  if (release || handledItemIds.length > 0 || all.length === 0 || all.includes("state")) return "state";
  return all.includes("files") || imageHashes(records).length > 0 ? "files" : "log";
}

export function showsProgress(records: readonly Event[]): boolean {
  return records.some(
    (record) => record.type === "tool_result" && record.status !== "unknown" && record.status !== "cancelled",
  );
}

/** The result of an append that is not to be stored now. `broken` is one that never can be. */
export function screen(draft: Draft, append: Incoming, scene: Scene): AppendResults_Result | "broken" | undefined {
  const { session } = draft;
  const [first] = append.records;
  const last = append.records.at(-1);
  const ends = append.release || last?.type === "done";
  if (ends && append.epoch === session.releasedEpoch && append.nodeId === session.releasedBy) return "stored";
  if (append.epoch !== session.epoch || append.nodeId !== session.holder) return "fenced";
  if (workspaceOwner(draft, scene).session.holder !== append.nodeId) return "fenced";
  // One append is in flight at a time, so one that starts before the head is a resend.
  if (first && first.seq <= session.head) return "stored";
  if (first && (first.seq !== session.head + 1 || first.node !== session.node)) return "broken";

  const delivered = append.records.flatMap((record) => (record.type === "user_message" ? [record.itemId] : []));
  const steers = steersOf(draft).map(({ id }) => id);
  if (!delivered.every((id) => steers.includes(id))) return "broken";
  const misnamed = (record: Event): boolean =>
    record.type === "subagent_started" &&
    (session.parentId !== null || record.childId !== childIdOf(session.id, record.callId));
  if (append.records.some(misnamed)) return "broken";
  if (last?.type === "done" && last.reason === "completed" && steers.length > delivered.length) return "steer_waiting";
  return undefined;
}

function settleCall(draft: Draft, callId: string): void {
  const { session } = draft;
  const child = session.children.find((entry) => entry.callId === callId);
  const pending = session.pending.filter((call) => call.callId !== callId && call.sessionId !== child?.id);
  draft.updated ||= child !== undefined || pending.length < session.pending.length;
  session.pending = pending;
  session.children = session.children.filter((entry) => entry !== child);
  draft.removeWhere(
    ({ kind }) => (kind?.$case === "answer" || kind?.$case === "subagentResult") && kind.value.callId === callId,
  );
}

function applyCheckpoint(owner: Draft, append: Incoming, problem: string, nowMs: number): void {
  const { session } = owner;
  session.checkpointProblem = problem;
  if (!append.changes) return;
  owner.treeChanges.push({ tree: "current", changes: append.changes });
  if (session.treeVersion++ === 0 && session.workspace.kind === "portable")
    owner.treeCopies.push({ from: session.id, tree: "start" });
  session.collectAtMs ??= nowMs;
  if (append.mergedHome && session.site === "merge_home") {
    session.site = "home";
    owner.updated = true;
  }
}

function applyRecord(draft: Draft, record: Event, scene: Scene): void {
  const { session } = draft;
  switch (record.type) {
    case "user_message":
      draft.removeWhere(({ id }) => id === record.itemId);
      break;
    case "approval_requested":
    case "question_asked":
      session.pending.push(
        Pending.create({ ...record, kind: record.type === "question_asked" ? "question" : "approval" }),
      );
      session.updatedAtMs = scene.nowMs;
      draft.updated = true;
      break;
    case "answered":
      settleCall(draft, record.answer?.callId ?? "");
      break;
    case "call_started":
    case "tool_result":
      settleCall(draft, record.callId);
      break;
    case "subagent_started":
      spawn(draft, record, scene);
      break;
    case "done":
      closeTurn(draft, record.reason, scene.nowMs);
      break;
  }
}

/** Stores an append that passed `screen`, with all that its records mean for the session. */
export function accept(draft: Draft, append: Incoming, scene: Scene): void {
  const { session } = draft;
  const { records } = append;
  draft.addChunk({ sessionId: session.id, records, bytes: append.bytes });
  draft.attachedHashes.push(...imageHashes(records));
  if (showsProgress(records)) session.recoveries = 0;
  const checkpoint = records.findLast((record) => record.type === "checkpoint");
  if (checkpoint) applyCheckpoint(workspaceOwner(draft, scene), append, checkpoint.problem, scene.nowMs);
  for (const record of records) applyRecord(draft, record, scene);
  draft.removeWhere(({ id, kind }) => kind?.$case !== "message" && append.handledItemIds.includes(id));

  if (!append.release && records.at(-1)?.type !== "done") return;
  if (session.openTurn) session.leftBy = "drained";
  else if (append.release && !nextPrompt(draft)) draft.removeWhere(({ kind }) => kind?.$case === "stop");
  Object.assign(session, {
    releasedEpoch: append.epoch,
    releasedBy: append.nodeId,
    hasBackground: append.hasBackground,
  });
  release(draft, append.handedOff);
  draft.updated = true;
}
