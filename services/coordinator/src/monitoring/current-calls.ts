import { type CurrentCall, isOutsideAgent, limits, type Session } from "@baton/protocol";
import { timelineOf } from "@baton/transcript";
import { readLastRounds } from "../store/log-batches.ts";
import type { Sql } from "../store/store.ts";

/** An outside agent's call can stay open while it replies again. */
const roundsOfOutsideAgent = 16;
const sessionsPerRead = 100;

/**
 * What each running session has been at for longest, by the session's id. It is read from the end of the log when it is
 * asked for, so that no round pays for it.
 */
export async function readCurrentCalls(sql: Sql, sessions: readonly Session[]): Promise<Map<string, CurrentCall>> {
  const calls = new Map<string, CurrentCall>();
  const running = sessions.filter(({ state, lastDone }) => state === "running" && !lastDone);
  while (running.length > 0) {
    const batch = running.splice(0, sessionsPerRead);
    const logs = await readLastRounds(
      sql,
      batch.map(({ id, settings }) => [id, isOutsideAgent(settings?.agent ?? "") ? roundsOfOutsideAgent : 1]),
    );
    for (const [place, { id, turn }] of batch.entries()) {
      const records = logs[place]?.filter((record) => record.turn === turn) ?? [];
      const { spans, startedAtMs } = timelineOf(records, { nowMs: 0 });
      const open = spans.find(({ outcome }) => outcome === "open");
      if (open?.kind !== "tool" && open?.kind !== "model" && open?.kind !== "subagent") continue;
      const summary = open.label.slice(0, limits.callSummaryChars).toWellFormed();
      calls.set(id, { kind: open.kind, callId: open.callId ?? "", summary, startedAtMs: startedAtMs + open.startMs });
    }
  }
  return calls;
}

export async function withCurrentCalls(sql: Sql, sessions: readonly Session[]): Promise<Session[]> {
  const calls = await readCurrentCalls(sql, sessions);
  return sessions.map((session) => ({ ...session, currentCall: calls.get(session.id) }));
}
