import { type DoneReason_Value, limits, type Origin_Value } from "@baton/protocol";
import type { EndedTurn, SessionEdit } from "./edit.ts";

/** Something that a user should hear of, unless they see it happen. */
export interface Alert {
  owner: string;
  event: "needs_input" | "completed" | "failed";
  atMs: number;
  /** Empty if a schedule or a trigger could start no session. */
  sessionId: string;
  title: string;
  origin: Origin_Value;
  startedBy?: string;
  /** The call that waits, or why the turn failed. */
  detail: string;
  pullRequestUrl?: string;
  /** With `needs_input`. */
  callId?: string;
  /** The `seq` of the turn's `done`. */
  seq?: number;
}

const cutShort: Partial<Record<DoneReason_Value, string>> = {
  max_rounds: "It reached its limit of rounds.",
  circuit_breaker: "It was stopped for repeating itself.",
};

const brief = (text: string): string => text.slice(0, limits.notifications.detailChars).toWellFormed();

function causeOf({ records }: SessionEdit, { turn, reason }: EndedTurn): string {
  const error = records.findLast((record) => record.type === "error" && record.turn === turn);
  return error?.type === "error" ? error.message : (cutShort[reason] ?? "");
}

/** What a transaction has made of a session that its owner should hear of. Subagents and attempts show in their parent. */
export function alertsOf(edit: SessionEdit): Alert[] {
  const { session, before, effects } = edit;
  if (session.parentId !== null || before?.session.parentId) return [];
  const { title, origin, startedBy, updatedAtMs: atMs } = session.meta;
  const about = { owner: session.access.owner, sessionId: session.id, title, origin, startedBy, atMs };
  const waited = before?.session.turn.pending ?? [];
  const calls = session.turn.pending.filter(({ callId }) => !waited.some((call) => call.callId === callId));
  // Whoever stopped a turn knows that it has ended.
  const endings = effects.endedTurns.filter(({ reason }) => reason !== "stopped");
  return [
    ...calls.map(({ callId, summary, questions }): Alert => {
      const detail = brief(summary || (questions[0]?.text ?? ""));
      return { ...about, event: "needs_input", callId, detail };
    }),
    ...endings.map((ended): Alert => {
      const event = ended.reason === "completed" ? "completed" : "failed";
      const detail = event === "failed" ? brief(causeOf(edit, ended)) : "";
      return { ...about, event, seq: ended.through, detail, pullRequestUrl: session.log.pullRequest?.url || undefined };
    }),
  ];
}
