import { cancelOpenCalls } from "@baton/agent";
import type { DoneReason_Value, Event, EventBody, Problem } from "@baton/protocol";
import type { Draft } from "../draft.ts";
import { queueOf, steersOf, type Waiting } from "../state.ts";

export function nextPrompt(draft: Draft): Waiting | undefined {
  return queueOf(draft).find(({ held }) => !held);
}

/** Takes a prompt out of the queue, and returns the record that opens its turn. */
export function openTurn(draft: Draft, { id, message }: Waiting): EventBody {
  const { session } = draft;
  draft.removeWhere((item) => item.id === id);
  session.turn++;
  session.openTurn = {
    after: session.head,
    itemId: id,
    unattended: message.unattended,
    traceparent: message.traceparent,
    acceptedAtMs: message.acceptedAtMs,
  };
  session.lastDone = undefined;
  session.recoveries = 0;
  return { type: "user_message", ...message };
}

export function holdQueue(draft: Draft): void {
  const prompts = new Set(queueOf(draft).map(({ id }) => id));
  for (const entry of draft.session.inbox) entry.held ||= prompts.has(entry.id);
  draft.updated = true;
}

/** Steers that no turn will take become the first prompts. */
export function promoteSteers(draft: Draft, held: boolean): void {
  const steers = steersOf(draft);
  if (steers.length === 0) return;
  for (const { id, message } of steers)
    draft.put({ id, kind: { $case: "message", value: { ...message, kind: "prompt" } } });
  const others = draft.session.inbox.filter((entry) => !steers.some(({ id }) => id === entry.id));
  draft.session.inbox = [...steers.map(({ id }) => ({ id, held })), ...others];
}

/** What follows from a `done`, whoever wrote it. */
export function closeTurn(draft: Draft, reason: DoneReason_Value, nowMs: number): void {
  const { session } = draft;
  const { openTurn: closed, turn, node, head: through } = session;
  if (closed) draft.endedTurns = [...(draft.endedTurns ?? []), { ...closed, turn, node, reason, through }];
  // A stop held the queue when it was accepted; what was typed after it still runs.
  if (reason !== "completed" && reason !== "stopped") holdQueue(draft);
  promoteSteers(draft, reason === "stopped");
  draft.removeWhere(
    ({ kind }) => kind?.$case === "stop" || kind?.$case === "answer" || kind?.$case === "subagentResult",
  );
  Object.assign(session, { openTurn: undefined, leftBy: undefined, lastDone: reason, pending: [], children: [] });
  session.updatedAtMs = nowMs;
  draft.updated = true;
}

export interface Ending {
  reason: "stopped" | "failed";
  error?: Problem;
}

function writeEnding(draft: Draft, opening: EventBody[], { reason, error }: Ending, nowMs: number): void {
  const errors: EventBody[] = error ? [{ type: "error", ...error }] : [];
  draft.raiseEpoch([...opening, ...errors, { type: "done", reason }], nowMs);
  closeTurn(draft, reason, nowMs);
}

/** Ends the open turn of a session that has no holder. `records` are that turn's. */
export function endTurn(draft: Draft, records: readonly Event[], ending: Ending, nowMs: number): void {
  writeEnding(draft, cancelOpenCalls(records), ending, nowMs);
}

/** Gives a prompt that no node will take a turn that ends at once, so that it is answered like any other. */
export function refusePrompt(draft: Draft, prompt: Waiting, ending: Ending, nowMs: number): void {
  writeEnding(draft, [openTurn(draft, prompt)], ending, nowMs);
}
