import { and, eq, inArray, isNotNull, lte, ne, or, type SQL, sql as template } from "drizzle-orm";
import type { InLine } from "../session/transaction.ts";
import { db, type Params, prepare, type Query, run, type Sql } from "./database/query.ts";
import { nodes, sessions } from "./schema.ts";

// Drizzle has no recursive queries. This one skips from line to line in the index, so their length costs nothing.
const lineFronts = prepare(
  (p: Params<{ count: number; except: string[] }>) => template<InLine[]>`
    with recursive lines (name) as (
      select min(${sessions.line}) from ${sessions} where ${sessions.line} is not null
      union all
      select (select min(${sessions.line}) from ${sessions} where ${sessions.line} > name)
      from lines where name is not null
    )
    select front.* from lines, lateral (
      select ${sessions.id}, ${sessions.line}, ${sessions.waitingSinceMs}, ${sessions.owner}, ${sessions.wantedNodes}
      from ${sessions}
      where ${sessions.line} = name and ${sessions.id} <> all(${p.except})
      order by ${sessions.waitingSinceMs} limit ${p.count}
    ) front order by waiting_since_ms`,
);

/** The first `count` sessions of each line, other than `except`. */
export function readLineFronts(sql: Sql, count: number, except: string[] = []): Query<InLine> {
  return lineFronts(sql, { count, except });
}

/** A session waits exactly while its holder is not live. Any other holder here must give its sessions up. */
const needsAnotherLook: SQL | undefined = or(
  template`(${ne(nodes.standing, "live")}) <> (${eq(sessions.state, "waiting")})`,
  inArray(nodes.standing, ["dead", "removed"]),
  nodes.draining,
  nodes.leaving,
  nodes.sleeping,
);

/** Sessions that a node holds. With no node named: those whose holder is in doubt or is asked to let go. */
export function readHeldIds(sql: Sql, nodeId?: string): Query<{ id: string }> {
  return run(
    sql,
    db
      .select({ id: sessions.id })
      .from(sessions)
      .innerJoin(nodes, eq(nodes.id, sessions.holder))
      .where(and(isNotNull(sessions.holder), nodeId ? eq(nodes.id, nodeId) : needsAnotherLook))
      .orderBy(sessions.waitingSinceMs),
  );
}

/** Sessions with no holder that left background commands on a node. With no node named: on any that is draining. */
export function readBackgroundIds(sql: Sql, nodeId?: string): Query<{ id: string }> {
  const which = nodeId ? eq(nodes.id, nodeId) : or(nodes.draining, nodes.leaving);
  return run(
    sql,
    db
      .select({ id: sessions.id })
      .from(sessions)
      .innerJoin(nodes, eq(nodes.id, sessions.backgroundNode))
      .where(and(isNotNull(sessions.backgroundNode), eq(nodes.standing, "live"), which)),
  );
}

/** Sessions whose turn has passed its deadline, and has not been told to stop. */
export function readOverdueIds(sql: Sql, nowMs: number): Query<{ id: string }> {
  return run(sql, db.select({ id: sessions.id }).from(sessions).where(lte(sessions.dueMs, nowMs)));
}
