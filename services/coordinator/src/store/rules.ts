import { firstUserId } from "../session/access.ts";
import { db, prepare, type Query, run, type Sql } from "./database/query.ts";
import { prepareInsert } from "./database/recordset.ts";
import { rules } from "./schema.ts";

const allRules = prepare(() => db.select().from(rules).orderBy(rules.rule));
const insertRules = prepareInsert(rules);

export function readRules(sql: Sql): Query<typeof rules.$inferSelect> {
  return allRules(sql, {});
}

export function saveRules(sql: Sql, kept: string[]): Query[] {
  const rows = kept.map((rule) => ({ rule, userId: firstUserId, project: "" }));
  return [run(sql, db.delete(rules)), ...insertRules(sql, rows)];
}
