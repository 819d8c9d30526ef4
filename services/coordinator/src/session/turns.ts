import { cancelOpenCalls } from "@baton/agent";
import type { DoneReason_Value, Event, EventBody, Problem } from "@baton/protocol";
import type { SessionEdit } from "./edit.ts";
import { type InboxMessage, queueOf, steersOf } from "./state.ts";
import type { Transaction } from "./transaction.ts";

/** Gives the records of a session's open or last turn, for the few decisions that need them. */
export type TurnReader = (edit: SessionEdit) => Event[];

export function nextPrompt(edit: SessionEdit): InboxMessage | undefined {
  return queueOf(edit).find(({ held }) => !held);
}

/** Takes a prompt out of the queue, and returns the record that opens its turn. */
export function openTurn(edit: SessionEdit, { id, message }: InboxMessage, tx: Transaction): EventBody {
  const { session } = edit;
  edit.removeWhere((item) => item.id === id);
  const { unattended, traceparent, acceptedAtMs, deadlineMs } = message;
  const turnSpan = tx.spanOfTurn?.(session.id, message);
  const open = { after: session.log.head, itemId: id, unattended, traceparent, turnSpan, acceptedAtMs, deadlineMs };
  session.turn = { ...session.turn, number: session.turn.number + 1, open, lastDone: undefined, verdict: undefined };
  if (message.attempts) session.log.attempts = [];
  session.assignment.recoveries = 0;
  session.location.moveProblem = undefined;
  return { type: "user_message", ...message, turnSpan };
}

export function holdQueue(edit: SessionEdit): void {
  const prompts = new Set(queueOf(edit).map(({ id }) => id));
  for (const entry of edit.session.inbox) entry.held ||= prompts.has(entry.id);
  edit.effects.updated = true;
}

/** Steers that no turn will take become the first prompts. */
export function promoteSteers(edit: SessionEdit, held: boolean): void {
  const steers = steersOf(edit);
  if (steers.length === 0) return;
  for (const { id, message } of steers)
    edit.put({ id, kind: { $case: "message", value: { ...message, kind: "prompt" } } });
  const others = edit.session.inbox.filter((entry) => !steers.some(({ id }) => id === entry.id));
  edit.session.inbox = [...steers.map(({ id }) => ({ id, held })), ...others];
}

/** Updates the state and the inbox for a `done`, whether a holder or the coordinator wrote it. */
export function closeTurn(edit: SessionEdit, reason: DoneReason_Value, nowMs: number): void {
  const { session } = edit;
  const { turn, location, log } = session;
  const ended = { turn: turn.number, node: location.node, reason, through: log.head };
  if (turn.open) edit.effects.endedTurns.push({ ...turn.open, ...ended });
  // A stop held the queue when it was accepted; what was typed after it still runs.
  if (reason !== "completed" && reason !== "stopped") holdQueue(edit);
  promoteSteers(edit, reason === "stopped");
  edit.removeWhere(
    ({ kind }) => kind?.$case === "stop" || kind?.$case === "answer" || kind?.$case === "subagentResult",
  );
  const { files, options } = session;
  if (files.checkpointProblem && options.workspace.kind !== "fixed")
    files.unstoredTurns = [...(files.unstoredTurns ?? []), turn.number];
  session.turn = { ...turn, open: undefined, lastDone: reason, pending: [], children: [] };
  session.meta.updatedAtMs = nowMs;
  edit.effects.updated = true;
}

export interface Ending {
  reason: "stopped" | "failed";
  error?: Problem;
}

function writeEnding(edit: SessionEdit, opening: EventBody[], { reason, error }: Ending, nowMs: number): void {
  const errors: EventBody[] = error ? [{ type: "error", ...error }] : [];
  edit.raiseEpoch([...opening, ...errors, { type: "done", reason }], nowMs);
  closeTurn(edit, reason, nowMs);
}

/** Ends the open turn of a session that has no holder. `records` are that turn's. */
export function endTurn(edit: SessionEdit, records: readonly Event[], ending: Ending, nowMs: number): void {
  writeEnding(edit, cancelOpenCalls(records), ending, nowMs);
}

/** Opens a turn for a prompt that no node will run, and ends it at once, so its sender still gets a `done`. */
export function refusePrompt(edit: SessionEdit, prompt: InboxMessage, ending: Ending, tx: Transaction): void {
  writeEnding(edit, [openTurn(edit, prompt, tx)], ending, tx.nowMs);
}
