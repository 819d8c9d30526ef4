// Drizzle writes and types the statements. The driver runs them, because only the driver can pipeline a batch.
import { type AnyColumn, Column, fillPlaceholders, is, SQL, type SQLWrapper, sql as template } from "drizzle-orm";
import { PgDialect } from "drizzle-orm/pg-core";
import { drizzle } from "drizzle-orm/postgres-js";
import type postgres from "postgres";

/** The pool, or the connection of one transaction. */
export type Sql = postgres.ISql;
/** Runs when it is awaited, or as part of `sql.batch`. Its result also has the `count` of affected rows. */
export type Query<Row extends object = postgres.Row> = postgres.PendingQuery<Row[]>;

const casing = "snake_case";
const dialect = new PgDialect({ casing });

/** Builds statements for `run` and `prepare`. It has no connection, so its statements can't be awaited. */
export const db = drizzle.mock({ casing });

/** A statement from `db`, or a template such as `template<Row[]>`. */
type Statement = SQLWrapper;
type ResultOf<Built> = Built extends { _: { result: infer Result } }
  ? Result
  : Built extends SQL<infer Result>
    ? Result
    : never;
type RowOf<Built> =
  ResultOf<Built> extends never[]
    ? postgres.Row
    : ResultOf<Built> extends (infer Row extends object)[]
      ? Row
      : postgres.Row;

/** The driver names a row's fields after the statement's columns, so each selected key must be its column's name. */
function checkFieldNames(statement: Statement): void {
  const fields = (statement as { getSelectedFields?(): object | undefined }).getSelectedFields?.() ?? {};
  for (const [key, field] of Object.entries(fields)) {
    const name = is(field, Column) ? field.name : is(field, SQL.Aliased) ? field.fieldAlias : undefined;
    if (name !== key) throw new Error(`Select ${key} from a column of that name, or add .as("${key}").`);
  }
}

function compile(statement: Statement): { sql: string; params: unknown[] } {
  checkFieldNames(statement);
  return dialect.sqlToQuery(statement.getSQL());
}

function send<Row extends object>(sql: Sql, text: string, values: unknown[]): Query<Row> {
  return sql.unsafe<Row[]>(text, values as never[], { prepare: true, simple: false });
}

/** Builds the statement's text at each call. The server prepares each distinct text, so pass lists with `anyOf`. */
export function run<Built extends Statement>(sql: Sql, statement: Built): Query<RowOf<Built>> {
  const { sql: text, params } = compile(statement);
  return send(sql, text, params);
}

export type Params<Values> = { [Name in keyof Values]-?: SQL<Values[Name]> };

const placeholders = new Proxy({}, { get: (_, name: string): SQL => template`${template.placeholder(name)}` });

/** Builds the statement's text once, for the queries that rounds, turns and heartbeats pay for. */
export function prepare<Built extends Statement, Values extends object = object>(
  build: (params: Params<Values>) => Built,
): (sql: Sql, values: Values) => Query<RowOf<Built>> {
  const { sql: text, params } = compile(build(placeholders as Params<Values>));
  return (sql, values) => send(sql, text, fillPlaceholders(params, values as Record<string, unknown>));
}

/** A list as one parameter. Drizzle's own templates and `inArray` make a parameter of each element. */
export function listOf(values: readonly unknown[] | SQL): SQLWrapper {
  return is(values, SQL) ? values : template.param(values);
}

export function anyOf(column: AnyColumn, values: readonly unknown[] | SQL): SQL {
  return template`${column} = any(${listOf(values)})`;
}

/** Selects a column under another name. */
export function renamed<Source extends AnyColumn>(
  column: Source,
  name: string,
): SQL.Aliased<Source["_"]["data"] | (Source["_"]["notNull"] extends true ? never : null)> {
  return template<never>`${column}`.as(name);
}

/** In an upsert, the value that the conflicting insert had for this column. */
export function excluded(column: AnyColumn): SQL {
  return template`excluded.${template.identifier(columnName(column))}`;
}

export function columnName({ name }: AnyColumn): string {
  return name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
}

/** The database's clock, which is the one clock that all coordinators share. */
export const nowMs = template<number>`(extract(epoch from clock_timestamp())::float8 * 1000)`;
