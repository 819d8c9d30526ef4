import { limits } from "@baton/protocol";
import { and, desc, eq, gte, lt, sql as template } from "drizzle-orm";
import type { AuditEntry } from "../session/audit.ts";
import { db, nowMs, type Params, prepare, type Query, run, type Sql } from "./database/query.ts";
import { recordset } from "./database/recordset.ts";
import { audit } from "./schema-users.ts";

const insertEntries = prepare((p: Params<{ json: string }>) => {
  const { userId, action, target, detail } = audit;
  const { relation } = recordset(p.json, { userId, action, target, detail });
  return template`insert into ${audit} (user_id, action, target, detail, at_ms) select *, ${nowMs} from ${relation}`;
});

/** Postgres refuses a NUL and half a character, and a terminal obeys control characters. */
function plain(text = ""): string {
  return text
    .slice(0, limits.auditDetailChars)
    .toWellFormed()
    .replace(/\p{Cc}+/gu, " ");
}

/** Await it, or add it to the batch that makes the change. Pass a transaction's `sql` to commit both together. */
export function writeAudit(sql: Sql, ...entries: AuditEntry[]): Query {
  const rows = entries.map((entry) => ({ ...entry, target: plain(entry.target), detail: plain(entry.detail) }));
  return insertEntries(sql, { json: JSON.stringify(rows) });
}

/** Newest first. An empty `userId` and a `before` of 0 set no bound. */
export function readAudit(
  sql: Sql,
  { sinceMs, userId, before }: { sinceMs: number; userId: string; before: number },
  limit: number,
): Query<typeof audit.$inferSelect> {
  const isWanted = and(
    gte(audit.atMs, sinceMs),
    userId ? eq(audit.userId, userId) : undefined,
    before ? lt(audit.number, before) : undefined,
  );
  return run(sql, db.select().from(audit).where(isWanted).orderBy(desc(audit.number)).limit(limit));
}
