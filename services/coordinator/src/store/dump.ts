import { limits } from "@baton/protocol";
import { randomId } from "./identity.ts";
import type { Sql, Store } from "./store.ts";

/** Rows of one table, each in Postgres's own text form, which holds every type exactly. */
export interface Rows {
  table: string;
  rows: string[];
}

interface Table {
  name: string;
  /** Columns whose values have no bound on their size. */
  wide: string[];
  references: string[];
}

/** Every table but the list of migrations, each after those that it refers to. */
export async function listTables(sql: Sql): Promise<Table[]> {
  const tables = await sql<Table[]>`
    select relname::text as name,
      array(select attname::text from pg_attribute
        where attrelid = c.oid and attnum > 0 and atttypid in ('bytea'::regtype, 'text'::regtype)) as wide,
      array(select confrelid::regclass::text from pg_constraint
        where conrelid = c.oid and contype = 'f' and confrelid <> c.oid) as references
    from pg_class c
    where relkind = 'r' and relnamespace = current_schema()::regnamespace and relname <> 'migrations' order by 1`;
  const depth = ({ references }: Table): number =>
    Math.max(0, ...tables.filter(({ name }) => references.includes(name)).map((table) => depth(table) + 1));
  return tables.sort((a, b) => depth(a) - depth(b));
}

interface Cursor {
  name: string;
  table: string;
  rowsPerFetch: number;
}

/** A fetch counts rows and not bytes, so a table has a cursor for each class of size. */
async function declareCursors(sql: Sql, held: boolean): Promise<Cursor[]> {
  await sql`set local statement_timeout = 0`;
  await sql`set local idle_in_transaction_session_timeout = 0`;
  const cursors: Cursor[] = [];
  for (const { name: table, wide } of await listTables(sql)) {
    const size = ["0", ...wide.map((column) => `coalesce(octet_length("${column}"), 0)`)].join(" + ");
    let above = -1;
    for (const upTo of [...limits.backup.rowClassBytes, 2 ** 31 - 1]) {
      const name = `backup_${randomId()}`;
      await sql.unsafe(`
        declare ${name} no scroll cursor ${held ? "with hold" : ""} for
        select t::text as row from "${table}" t where ${size} > ${above} and ${size} <= ${upTo}`);
      cursors.push({ name, table, rowsPerFetch: Math.max(1, Math.floor(limits.backup.batchBytes / upTo)) });
      above = upTo;
    }
  }
  return cursors;
}

async function* fetchAll(sql: Sql, cursors: Cursor[]): AsyncGenerator<Rows> {
  for (const { name, table, rowsPerFetch } of cursors) {
    for (let count = rowsPerFetch; count === rowsPerFetch; ) {
      const fetched = await sql.unsafe(`fetch ${rowsPerFetch} from ${name}`);
      count = fetched.length;
      if (count > 0) yield { table, rows: fetched.map(({ row }) => row) };
    }
  }
}

const oneMoment = "isolation level repeatable read read only";

/** All rows, as they were at one moment. */
export async function* dumpRows({ sql }: Store): AsyncGenerator<Rows> {
  if (sql.options.max === 1) {
    // The embedded database has one session, which a slow reader must not hold. Held cursors copy their rows to disk.
    const cursors = await sql.begin(oneMoment, (tx) => declareCursors(tx, true));
    try {
      yield* fetchAll(sql, cursors);
    } finally {
      await sql.unsafe(cursors.map(({ name }) => `close ${name};`).join("")).catch(() => {});
    }
    return;
  }
  const connection = await sql.reserve();
  try {
    await connection.unsafe(`begin ${oneMoment}`);
    yield* fetchAll(connection, await declareCursors(connection, false));
  } finally {
    await connection`rollback`.catch(() => {});
    connection.release();
  }
}

export async function readSchemaNumber(sql: Sql): Promise<number> {
  const [row] = await sql`select max(number) as number from migrations`;
  return row?.number;
}

export async function insertRows(sql: Sql, { table, rows }: Rows): Promise<void> {
  await sql`insert into ${sql(table)} select * from unnest(${rows}::text[]::${sql(table)}[])`;
}

/** Inserting given values leaves a serial column's counter behind. */
export async function advanceSequences(sql: Sql): Promise<void> {
  const serials = await sql`
    select table_name, column_name from information_schema.columns
    where table_schema = current_schema() and (column_default like 'nextval(%' or is_identity = 'YES')`;
  for (const { tableName, columnName } of serials) {
    await sql`
      select setval(pg_get_serial_sequence(${tableName}, ${columnName}), max(${sql(columnName)})) from ${sql(tableName)}`;
  }
}

/** No boot from before is honoured. A node that has been seen and has boot 0 is one that has not started since. */
export async function endAllBoots(sql: Sql, restoredAtMs: number): Promise<void> {
  await sql`update nodes set boot = 0, standing = 'dead', leaving = false where standing <> 'removed'`;
  await sql`delete from coordinators`;
  await sql`update identity set secrets = (secrets::jsonb || ${JSON.stringify({ restoredAtMs })}::text::jsonb)::json`;
}

export async function readIdsAfter(sql: Sql, after: string): Promise<string[]> {
  const rows = await sql`select id from sessions where id > ${after} order by id limit 200`;
  return rows.map(({ id }) => id);
}
