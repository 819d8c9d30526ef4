import { db, prepare, type Query, run, type Sql } from "./database/query.ts";
import { prepareInsert } from "./database/recordset.ts";
import { rules } from "./schema.ts";

const allRules = prepare(() => db.select().from(rules).orderBy(rules.rule));
const insertRules = prepareInsert(rules);

export function readRules(sql: Sql): Query<{ rule: string }> {
  return allRules(sql, {});
}

export function saveRules(sql: Sql, kept: string[]): Query[] {
  const rows = kept.map((rule) => ({ rule }));
  return [run(sql, db.delete(rules)), ...insertRules(sql, rows)];
}
