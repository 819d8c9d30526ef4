import type { InLine } from "../session/transaction.ts";
import type { Query, Sql } from "./store.ts";

/** The first `count` sessions of each line, other than `except`. Skips from line to line, so their length is free. */
export function readLineFronts(sql: Sql, count: number, except: string[] = []): Query<InLine> {
  return sql`
    with recursive lines (name) as (
      select min(line) from sessions where line is not null
      union all
      select (select min(line) from sessions where line > name) from lines where name is not null
    )
    select front.* from lines, lateral (
      select id, line, waiting_since_ms from sessions where line = name and id <> all(${except}::text[])
      order by waiting_since_ms limit ${count}
    ) front order by waiting_since_ms`;
}

/** Sessions that a node holds. With no node named: those whose holder is in doubt or is asked to let go. */
export function readHeldIds(sql: Sql, nodeId?: string): Query<{ id: string }> {
  const which = nodeId
    ? sql`nodes.id = ${nodeId}`
    : sql`(standing <> 'live') <> (state = 'waiting') or standing in ('dead', 'removed') or draining or leaving`;
  return sql`
    select s.id from sessions s join nodes on nodes.id = s.holder
    where s.holder is not null and (${which}) order by waiting_since_ms`;
}
