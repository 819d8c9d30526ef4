import { childIdOf } from "@baton/agent";
import {
  type Append,
  type AppendResults_Result,
  callIdOf,
  decodeEvents,
  type Event,
  isHoldersRecord,
  Pending,
  PullRequest,
  Verdict,
} from "@baton/protocol";
import type { SessionEdit } from "./edit.ts";
import { changeFiles, momentOf } from "./files.ts";
import { noteRewound, wasAsked } from "./history/rewind.ts";
import { release } from "./placement/assign.ts";
import { spawn } from "./placement/subagents.ts";
import { holderOf, type SessionState, steersOf } from "./state.ts";
import { type Transaction, workspaceOwner } from "./transaction.ts";
import { closeTurn, nextPrompt } from "./turns.ts";

export interface Incoming extends Omit<Append, "records"> {
  nodeId: string;
  bytes: Uint8Array;
  records: Event[];
}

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
      isHoldersRecord(record) &&
      (record.type !== "done" || index === records.length - 1),
  );
  return wellFormed && !append.gaveUp ? { ...append, nodeId, bytes: append.records, records } : undefined;
}

export function imageHashes(records: readonly Event[]): string[] {
  return records.flatMap((record) =>
    record.type === "tool_result" ? record.images.flatMap(({ chunks }) => chunks) : [],
  );
}

export function showsProgress(records: readonly Event[]): boolean {
  return records.some(
    (record) => record.type === "tool_result" && record.status !== "unknown" && record.status !== "cancelled",
  );
}

/** Whether the append's checkpoint, if it has one, succeeded and is of the session's own files, after a call of its turn. */
export function isRoutine({ sessionId, records, files, hasBackground, mergedHome }: Incoming): boolean {
  const checkpoint = records.findLast((record) => record.type === "checkpoint");
  if (!checkpoint) return !files;
  return files?.sessionId === sessionId && !files.opensTurn && !checkpoint.problem && !hasBackground && !mergedHome;
}

/** Undefined if the append should be stored now. Otherwise the answer for its sender, or `broken` if it is invalid. */
export function screen(
  edit: SessionEdit,
  append: Incoming,
  tx: Transaction,
): AppendResults_Result | "broken" | undefined {
  const { session } = edit;
  const [first] = append.records;
  const last = append.records.at(-1);
  const ends = append.release || last?.type === "done";
  const { lastRelease } = session.assignment;
  if (ends && append.epoch === lastRelease?.epoch && append.nodeId === lastRelease.nodeId) return "stored";
  if (append.epoch !== session.assignment.epoch || append.nodeId !== holderOf(session)) return "fenced";
  if (holderOf(workspaceOwner(edit, tx).session) !== append.nodeId) return "fenced";
  // One append is in flight at a time, so one that starts before the head is a resend.
  if (first && first.seq <= session.log.head) return "stored";
  if (first && (first.seq !== session.log.head + 1 || first.node !== session.location.node)) return "broken";

  if (append.files && append.files.sessionId !== workspaceOwner(edit, tx).session.id) return "broken";

  const delivered = append.records.flatMap((record) => (record.type === "user_message" ? [record.itemId] : []));
  const steers = steersOf(edit).map(({ id }) => id);
  if (!delivered.every((id) => steers.includes(id))) return "broken";
  const misnamed = (record: Event): boolean =>
    record.type === "subagent_started" &&
    (session.parentId !== null || record.childId !== childIdOf(session.id, record.callId));
  if (append.records.some(misnamed)) return "broken";
  if (append.records.some((record) => record.type === "rewound" && !wasAsked(edit, record))) return "broken";
  if (last?.type === "done" && last.reason === "completed" && steers.length > delivered.length) return "steer_waiting";
  return undefined;
}

function settleCall(edit: SessionEdit, callId: string): void {
  const { session } = edit;
  const isSettled = (id: string): boolean => id === callId || callIdOf(id) === callId;
  const child = session.turn.children.find((entry) => entry.callId === callId);
  const pending = session.turn.pending.filter((call) => !isSettled(call.callId) && call.sessionId !== child?.id);
  edit.effects.updated ||= child !== undefined || pending.length < session.turn.pending.length;
  session.turn.pending = pending;
  session.turn.children = session.turn.children.filter((entry) => entry !== child);
  edit.removeWhere(
    ({ kind }) => (kind?.$case === "answer" || kind?.$case === "subagentResult") && isSettled(kind.value.callId),
  );
}

function noteBackground({ session, effects }: SessionEdit, { hasBackground }: Incoming): void {
  effects.updated ||= hasBackground !== session.files.hasBackground;
  session.files.hasBackground = hasBackground;
}

/** A checkpoint between turns that makes up for a failed one counts as the end of the turn before. */
function turnOfCheckpoint(session: SessionState, opensTurn: boolean): number {
  const turn = opensTurn ? session.turn.number - 0.5 : momentOf(session).turn;
  return session.files.unstoredTurns?.includes(turn - 0.5) ? turn - 0.5 : turn;
}

function applyCheckpoint(owner: SessionEdit, append: Incoming, problem: string): void {
  const { session } = owner;
  owner.effects.updated ||= problem !== session.files.checkpointProblem;
  session.files.checkpointProblem = problem;
  noteBackground(owner, append);
  if (!append.files) return;
  const { trees, opensTurn } = append.files;
  const at = { turn: turnOfCheckpoint(session, opensTurn) };
  session.files.unstoredTurns &&= session.files.unstoredTurns.filter((turn) => turn !== at.turn);
  for (const { name, base, root } of trees) {
    const isFirst = name === "current" && session.files.treeVersion++ === 0;
    if (root !== base || isFirst) changeFiles(owner, { kind: "set", tree: name, root }, at);
    if (isFirst && session.options.workspace.kind === "portable")
      changeFiles(owner, { kind: "set", tree: "start", root });
  }
  if (append.mergedHome && session.files.site === "merge_home") {
    session.files.site = "home";
    owner.effects.updated = true;
  }
}

function applyRecord(edit: SessionEdit, record: Event, tx: Transaction): void {
  const { session } = edit;
  switch (record.type) {
    case "user_message":
      edit.removeWhere(({ id }) => id === record.itemId);
      // The work goes on, so the verdict no longer describes it.
      session.turn.verdict = undefined;
      break;
    case "approval_requested":
    case "question_asked":
      session.turn.pending.push(
        Pending.create({ ...record, kind: record.type === "question_asked" ? "question" : "approval" }),
      );
      session.meta.updatedAtMs = tx.nowMs;
      edit.effects.updated = true;
      break;
    case "answered":
      settleCall(edit, record.answer?.callId ?? "");
      break;
    case "call_started":
    case "tool_result":
      settleCall(edit, record.callId);
      break;
    case "agent_commands":
      session.log.agentCommands = record.commands;
      edit.effects.updated = true;
      break;
    case "rewound":
      noteRewound(edit, record, tx.nowMs);
      edit.removeWhere(({ kind }) => kind?.$case === "rewind");
      break;
    case "subagent_started":
      spawn(edit, record, tx);
      break;
    case "cloned": {
      const { workspace } = session.options;
      workspace.repo &&= { ...workspace.repo, commit: record.commit, base: record.base };
      changeFiles(edit, { kind: "copy", tree: "start" });
      edit.effects.updated = true;
      break;
    }
    case "checked":
      session.turn.verdict = Verdict.create(record);
      edit.effects.updated = true;
      break;
    case "pushed":
      session.log.pullRequest = PullRequest.create(record);
      edit.effects.updated = true;
      break;
    case "done":
      closeTurn(edit, record.reason, tx.nowMs);
      break;
  }
}

/** Stores an append that passed `screen`, with all that its records mean for the session. */
export function accept(edit: SessionEdit, append: Incoming, tx: Transaction): void {
  const { session } = edit;
  const { records } = append;
  edit.addChunk({ sessionId: session.id, records, bytes: append.bytes });
  if (showsProgress(records)) session.assignment.recoveries = 0;
  const checkpoint = records.findLast((record) => record.type === "checkpoint");
  if (checkpoint) applyCheckpoint(workspaceOwner(edit, tx), append, checkpoint.problem);
  for (const record of records) applyRecord(edit, record, tx);
  edit.removeWhere(({ id, kind }) => kind?.$case !== "message" && append.handledItemIds.includes(id));

  if (!append.release && records.at(-1)?.type !== "done") return;
  if (session.turn.open) session.turn.open = { ...session.turn.open, leftBy: "drained", leftAtMs: tx.nowMs };
  else if (append.release && !nextPrompt(edit)) edit.removeWhere(({ kind }) => kind?.$case === "stop");
  session.assignment.lastRelease = {
    epoch: append.epoch,
    nodeId: append.nodeId,
    boot: session.assignment.holder?.boot,
  };
  noteBackground(workspaceOwner(edit, tx), append);
  release(edit, append.handedOff);
  edit.effects.updated = true;
}
