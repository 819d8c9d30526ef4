import { and, eq, sql as template } from "drizzle-orm";
import type { AlwaysRule } from "../session/transaction.ts";
import { anyOf, db, type Params, prepare, type Query, run, type Sql } from "./database/query.ts";
import { prepareInsert } from "./database/recordset.ts";
import { rules, sessions } from "./schema.ts";

const allRules = prepare(() => db.select().from(rules).orderBy(rules.rule));

const rulesOf = prepare((p: Params<{ userIds: string[]; ids: string[] }>) => {
  const owners = db.select({ owner: sessions.owner }).from(sessions).where(anyOf(sessions.id, p.ids));
  const isWanted = anyOf(rules.userId, template`${p.userIds}::text[] || array${owners}`);
  return db.select().from(rules).where(isWanted).orderBy(rules.rule);
});

/** The rules of those users and of the owners of those sessions, or else everyone's. */
export function readRules(sql: Sql, whose?: { userIds: string[]; ids: string[] }): Query<AlwaysRule> {
  return whose ? rulesOf(sql, whose) : allRules(sql, {});
}

const insertRules = prepareInsert(rules);

export function saveRules(sql: Sql, before: readonly AlwaysRule[], after: readonly AlwaysRule[]): Query[] {
  if (before === after) return [];
  const [had, has] = [new Set(before), new Set(after)];
  const remove = ({ rule, userId, project }: AlwaysRule): Query =>
    run(sql, db.delete(rules).where(and(eq(rules.userId, userId), eq(rules.project, project), eq(rules.rule, rule))));
  const added = after.filter((rule) => !had.has(rule));
  return [...before.filter((rule) => !has.has(rule)).map(remove), ...insertRules(sql, added)];
}
