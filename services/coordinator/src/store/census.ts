import type { ClusterStats } from "@baton/telemetry";
import { count, isNotNull, min, or, sql as template } from "drizzle-orm";
import { db, nowMs, type Query, run, type Sql } from "./database/query.ts";
import { sessions } from "./schema.ts";

/** Every session that is not idle waits in a line or has a holder, so idle ones are never read. */
export function countBusySessions(sql: Sql): Promise<ClusterStats["sessions"]> {
  const longestMs = template<number>`greatest(${nowMs} - ${min(sessions.waitingSinceMs)}, 0)`;
  return run(
    sql,
    db
      .select({ state: sessions.state, count: count().as("count"), longestMs: longestMs.as("longestMs") })
      .from(sessions)
      .where(or(isNotNull(sessions.line), isNotNull(sessions.holder)))
      .groupBy(sessions.state),
  );
}

export function countLines(sql: Sql): Promise<{ line: string | null; count: number }[]> {
  return run(
    sql,
    db
      .select({ line: sessions.line, count: count().as("count") })
      .from(sessions)
      .where(isNotNull(sessions.line))
      .groupBy(sessions.line),
  );
}

export function ping(sql: Sql): Query {
  return sql`select 1`;
}
