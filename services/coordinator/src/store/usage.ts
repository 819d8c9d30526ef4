import type { UsageReport_Row, UsageRequest } from "@baton/protocol";
import { type AnyColumn, and, count, eq, gte, isNotNull, or, type SQL, sql as template } from "drizzle-orm";
import type { Actor } from "../session/access.ts";
import { anyOf, db, type Query, run, type Sql } from "./database/query.ts";
import { log, pastUsage, sessions } from "./schema.ts";

function usageColumns<Table extends typeof log | typeof pastUsage>(
  table: Table,
): Pick<Table, Exclude<keyof typeof pastUsage.$inferSelect, "owner">> {
  const { atMs, node, model, inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd } = table;
  return { atMs, node, model, inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd };
}

/** Call it before the sessions' logs are deleted, so that totals don't fall. */
export function keepUsage(sql: Sql, sessionIds: string[]): Query {
  const hasUsage = and(anyOf(log.sessionId, sessionIds), isNotNull(log.model));
  const spent = db
    .select({ ...usageColumns(log), owner: sessions.owner })
    .from(log)
    .innerJoin(sessions, eq(sessions.id, log.sessionId));
  return run(sql, db.insert(pastUsage).select(spent.where(hasUsage).getSQL()));
}

const total = (column: AnyColumn): SQL.Aliased<number> => template<number>`sum(${column})`.as(column.name);

/** A session's usage includes its subagents'. The total includes that of deleted sessions, and is the reader's own unless they are an operator. */
export async function readUsage(
  sql: Sql,
  { sinceMs, sessionId, timeZone }: UsageRequest,
  reader: Actor,
): Promise<UsageReport_Row[]> {
  const owner = reader.userRole === "operator" ? undefined : reader.userId;
  const isCounted = sessionId
    ? or(eq(sessions.id, sessionId), eq(sessions.parentId, sessionId))
    : owner && eq(sessions.owner, owner);
  const counted = isCounted && template`array${db.select({ id: sessions.id }).from(sessions).where(isCounted)}`;
  const logged = db
    .select({ ...usageColumns(log), owner: sessions.owner })
    .from(log)
    .innerJoin(sessions, eq(sessions.id, log.sessionId))
    .where(and(isNotNull(log.model), counted ? anyOf(log.sessionId, counted) : undefined));
  const all = sessionId
    ? logged
    : logged.unionAll(
        db
          .select({ ...usageColumns(pastUsage), owner: pastUsage.owner })
          .from(pastUsage)
          .where(owner ? eq(pastUsage.owner, owner) : undefined),
      );
  const spent = all.as("spent");
  const day = template<string>`to_char(to_timestamp(${spent.atMs} / 1000) at time zone ${timeZone || "UTC"}, 'YYYY-MM-DD')`;
  // One reply of unknown cost makes the sum unknown.
  const cost = template<number | null>`case when ${count(spent.costUsd)} = count(*) then sum(${spent.costUsd}) end`;
  const group = [template`1`, spent.model, spent.node, spent.owner];
  const rows = await run(
    sql,
    db
      .select({
        day: day.as("day"),
        model: spent.model,
        node: spent.node,
        owner: spent.owner,
        inputTokens: total(spent.inputTokens),
        outputTokens: total(spent.outputTokens),
        cacheReadTokens: total(spent.cacheReadTokens),
        cacheWriteTokens: total(spent.cacheWriteTokens),
        costUsd: cost.as("costUsd"),
      })
      .from(spent)
      .where(gte(spent.atMs, sinceMs))
      .groupBy(...group)
      .orderBy(...group),
  );
  return rows.map(({ day, model, node, owner, costUsd, ...tokens }) => ({
    day,
    model: model ?? "",
    node,
    user: owner,
    usage: { ...tokens, costUsd: costUsd ?? undefined },
  }));
}
