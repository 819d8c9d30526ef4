import type { Census } from "@baton/telemetry";
import { nowMs, type Query, type Sql } from "./store.ts";

/** Every session that is not idle waits in a line or has a holder, so idle ones are never read. */
export function countBusySessions(sql: Sql): Query<Census["sessions"][number]> {
  return sql`
    select state, count(*)::int as count, greatest(${nowMs(sql)} - min(waiting_since_ms), 0) as longest_ms
    from sessions where line is not null or holder is not null group by state`;
}

export function ping(sql: Sql): Query {
  return sql`select 1`;
}
