import { limits } from "@baton/protocol";
import { and, eq, inArray, lte, type SQL, sql as template } from "drizzle-orm";
import { db, excluded, listOf, nowMs, type Params, prepare, type Query, run, type Sql } from "../database/query.ts";
import { collections } from "../schema-files.ts";

/** Has the sessions collected within `delayMs`. */
export function collectionRequest(sessionIds: SQL<string[]>, delayMs: SQL<number> | number): SQL {
  return db
    .insert(collections)
    .select(template`select distinct unnest(${listOf(sessionIds)}::text[]), ${transactionMs} + ${delayMs}::float8, 0`)
    .onConflictDoUpdate({
      target: collections.sessionId,
      set: {
        dueAtMs: template`least(${collections.dueAtMs}, ${excluded(collections.dueAtMs)})`,
        version: template`${collections.version} + 1`,
      },
    })
    .getSQL();
}

/** Unlike `nowMs`, the same for every row. */
const transactionMs = template`(extract(epoch from now())::float8 * 1000)`;

export const requestCollection = prepare((p: Params<{ sessionIds: string[]; delayMs: number }>) =>
  collectionRequest(p.sessionIds, p.delayMs),
);

export interface Claim {
  sessionId: string;
  version: number;
  /** The database's time of the claim. */
  nowMs: number;
}

const claim = prepare(() => {
  const due = db
    .select({ sessionId: collections.sessionId })
    .from(collections)
    .where(lte(collections.dueAtMs, template`(select ${nowMs})`))
    .orderBy(collections.dueAtMs)
    .limit(1)
    .for("update", { skipLocked: true });
  return db
    .update(collections)
    .set({ dueAtMs: template`${nowMs} + ${limits.storage.graceMs}` })
    .where(inArray(collections.sessionId, due))
    .returning({ sessionId: collections.sessionId, version: collections.version, nowMs: nowMs.as("nowMs") });
});

/** A session that is due. It is put off rather than removed, so that a coordinator that dies loses no request. */
export async function claimCollection(sql: Sql): Promise<Claim | undefined> {
  return (await claim(sql, {}))[0];
}

/** Ends a claim, unless the session has asked again meanwhile. */
export function finishCollection(sql: Sql, { sessionId, version }: Claim, nextAtMs: number): Query {
  const unchanged = and(eq(collections.sessionId, sessionId), eq(collections.version, version));
  return Number.isFinite(nextAtMs)
    ? run(sql, db.update(collections).set({ dueAtMs: nextAtMs }).where(unchanged))
    : run(sql, db.delete(collections).where(unchanged));
}
