import { limits } from "@baton/protocol";
import { isSampled } from "@baton/telemetry";
import { and, eq, sql as template } from "drizzle-orm";
import type { SessionEdit } from "../session/edit.ts";
import { db, nowMs, type Params, prepare, type Query, type Sql } from "./database/query.ts";
import { prepareInsert, recordset } from "./database/recordset.ts";
import { sessions } from "./schema.ts";
import { tracedTurns } from "./schema-followers.ts";

/** `head` is its session's. */
export type TracedTurnRow = typeof tracedTurns.$inferSelect & { head: number };

const insert = prepareInsert(tracedTurns);

/** Lists the sampled turns that the edits open. Since that is part of their transaction, none can be forgotten. */
export function saveTracedTurns(sql: Sql, edits: readonly SessionEdit[], defaultModel = ""): Query[] {
  const rows = edits.flatMap(({ session, effects, before }) => {
    const { agent, model } = session.options.settings;
    return [...effects.endedTurns, session.turn.open].flatMap((turn) => {
      if (!turn || turn.after < (before?.session.log.head ?? 0) || !isSampled(turn.turnSpan)) return [];
      const { after } = turn;
      const names = { agent: session.parentId && after === 0 ? "subagent" : agent, model: model || defaultModel };
      return [{ sessionId: session.id, after, sent: after, claimedUntilMs: 0, ...names }];
    });
  });
  return insert(sql, rows);
}

// A claim that ends later than a new one would was made before the clock was set back.
const claim = prepare(
  () => template<TracedTurnRow[]>`
    update ${tracedTurns} set claimed_until_ms = ${nowMs} + ${limits.traces.claimMs}::int
    where (session_id, after) in (
      select session_id, after from ${tracedTurns} due
      where claimed_until_ms not between ${nowMs} and ${nowMs} + ${limits.traces.claimMs}::int
        and sent < (select head from ${sessions} where id = due.session_id)
      order by claimed_until_ms limit ${limits.traces.turnsPerPass}::int for update skip locked)
    returning *, (select head from ${sessions} where id = session_id)`,
);

/** Takes turns whose logs have grown, for a few seconds. A coordinator that dies leaves them to the next. */
export function claimTracedTurns(sql: Sql): Query<TracedTurnRow> {
  return claim(sql, {});
}

const columns = { sessionId: tracedTurns.sessionId, after: tracedTurns.after, sent: tracedTurns.sent };

const release = prepare((p: Params<{ json: string }>) => {
  const { relation, given } = recordset(p.json, { ...columns, waitMs: tracedTurns.claimedUntilMs });
  return db
    .update(tracedTurns)
    .set({
      sent: template`greatest(${tracedTurns.sent}, ${given.sent})`,
      claimedUntilMs: template`coalesce(${nowMs} + ${given.waitMs}, -1)`,
    })
    .from(relation)
    .where(and(eq(tracedTurns.sessionId, given.sessionId), eq(tracedTurns.after, given.after)))
    .getSQL();
});

/** Stores how far each turn was sent, and has it claimed again after `waitMs`, or with none before all others. */
export function releaseTracedTurns(sql: Sql, turns: readonly (TracedTurnRow & { waitMs?: number })[]): Query {
  return release(sql, { json: JSON.stringify(turns) });
}

const remove = prepare(
  (p: Params<{ json: string }>) => template`
    delete from ${tracedTurns} turns using ${recordset(p.json, columns).relation}
    where turns.session_id = given."sessionId" and turns.after = given.after`,
);

export function deleteTracedTurns(sql: Sql, turns: readonly TracedTurnRow[]): Query {
  return remove(sql, { json: JSON.stringify(turns) });
}
