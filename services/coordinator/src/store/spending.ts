import { and, eq, isNotNull, lt, sql as template } from "drizzle-orm";
import type { Spending } from "../session/budgets.ts";
import { db, excluded, type Params, prepare, type Query, run, type Sql } from "./database/query.ts";
import { nodes, sessions } from "./schema.ts";
import { spending } from "./schema-budgets.ts";

type Row = typeof spending.$inferSelect;

const { dayStartMs, owner, provider, loggedUsd, relayedUsd } = spending;
const target = [dayStartMs, owner, provider];

const read = prepare((p: Params<Pick<Row, "dayStartMs">>) =>
  db.select({ owner, provider, loggedUsd, relayedUsd }).from(spending).where(eq(dayStartMs, p.dayStartMs)),
);

export function readSpending(sql: Sql, startMs: number): Query<Spending> {
  return read(sql, { dayStartMs: startMs });
}

export const addSpending: (sql: Sql, row: Row) => Query = prepare((p: Params<Row>) =>
  db
    .insert(spending)
    .values({
      dayStartMs: p.dayStartMs,
      owner: p.owner,
      provider: p.provider,
      loggedUsd: p.loggedUsd,
      relayedUsd: p.relayedUsd,
    })
    .onConflictDoUpdate({
      target,
      set: {
        loggedUsd: template`${loggedUsd} + ${excluded(loggedUsd)}`,
        relayedUsd: template`${relayedUsd} + ${excluded(relayedUsd)}`,
      },
    }),
);

/** Raises a total to what the log shows. */
export function raiseLogged(sql: Sql, row: Row): Query {
  const set = { loggedUsd: template`greatest(${loggedUsd}, ${excluded(loggedUsd)})` };
  return run(sql, db.insert(spending).values(row).onConflictDoUpdate({ target, set }));
}

export function deleteSpendingBefore(sql: Sql, startMs: number): Query {
  return run(sql, db.delete(spending).where(lt(dayStartMs, startMs)));
}

/** No row unless the node holds the session. */
export const readHeldSession: (
  sql: Sql,
  held: { sessionId: string; nodeId: string },
) => Query<{ owner: string; epoch: number; head: number }> = prepare(
  (p: Params<{ sessionId: string; nodeId: string }>) =>
    db
      .select({ owner: sessions.owner, epoch: sessions.epoch, head: sessions.head })
      .from(sessions)
      // Unlike `=`, this can't use the index on holders, which would read all of the node's sessions.
      .where(and(eq(sessions.id, p.sessionId), template`${sessions.holder} is not distinct from ${p.nodeId}`)),
);

export function readNodeOwner(sql: Sql, nodeId: string): Query<{ owner: string }> {
  return run(sql, db.select({ owner: nodes.owner }).from(nodes).where(eq(nodes.id, nodeId)));
}

export function readHeldOwners(sql: Sql): Query<{ id: string; owner: string }> {
  return run(
    sql,
    db.select({ id: sessions.id, owner: sessions.owner }).from(sessions).where(isNotNull(sessions.holder)),
  );
}
