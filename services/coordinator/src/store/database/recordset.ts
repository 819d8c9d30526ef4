// Many rows as one JSON parameter. A statement then has one text, and so one prepared plan, for any number of rows.
import { getTableColumns, type SQL, sql as template } from "drizzle-orm";
import type { PgColumn, PgTable } from "drizzle-orm/pg-core";
import { db, excluded, type Params, prepare, type Query, type Sql } from "./query.ts";

type Columns = Record<string, Pick<PgColumn, "getSQLType">>;

/** A relation named `given` over a JSON array of objects, with a column for each key of `columns`. */
export function recordset<Given extends Columns>(
  json: SQL<string>,
  columns: Given,
): { relation: SQL; given: Record<keyof Given, SQL> } {
  const names = Object.keys(columns);
  const types = Object.entries(columns).map(([name, column]) => `"${name}" ${column.getSQLType()}`);
  return {
    relation: template`json_to_recordset(${json}::text::json) given (${template.raw(types.join(", "))})`,
    given: Object.fromEntries(names.map((name) => [name, template.raw(`given."${name}"`)])) as Record<keyof Given, SQL>,
  };
}

/** How a `bytea` is written inside such rows. */
export function hexOf(bytes: Uint8Array): string {
  return `\\x${Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length).toString("hex")}`;
}

export type JsonRow<Table extends PgTable> = {
  [Name in keyof Table["$inferSelect"]]: Table["$inferSelect"][Name] extends Uint8Array
    ? string
    : Table["$inferSelect"][Name];
};

/** Inserts any number of rows in one statement. With `key`, a row replaces the stored one that has its key. */
export function prepareInsert<Table extends PgTable>(
  table: Table,
  key?: PgColumn[],
): (sql: Sql, rows: readonly JsonRow<Table>[]) => Query[] {
  const columns = getTableColumns(table as PgTable);
  const others = Object.entries(columns).filter(([, column]) => !key?.includes(column));
  const set = Object.fromEntries(others.map(([name, column]) => [name, excluded(column)]));
  const insert = prepare((p: Params<{ json: string }>) => {
    const adding = db.insert(table as PgTable).select(template`select * from ${recordset(p.json, columns).relation}`);
    return (key ? adding.onConflictDoUpdate({ target: key, set }) : adding).getSQL();
  });
  return (sql, rows) => (rows.length === 0 ? [] : [insert(sql, { json: JSON.stringify(rows) })]);
}
