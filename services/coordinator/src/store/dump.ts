// A backup holds the tables of whichever version made it, so they are read from the catalog and not from the schema.

import { limits } from "@baton/protocol";
import { getTableName, gt, ne, sql as template } from "drizzle-orm";
import { findSchema, tablesInPublic } from "./database/migrate.ts";
import { db, run, type Sql } from "./database/query.ts";
import { liftTimeouts } from "./database/transaction.ts";
import type { PackRow } from "./files/packs.ts";
import { randomId, type StoredIdentity } from "./identity.ts";
import { type KeySource, unlockIdentity } from "./keys/envelope.ts";
import { coordinators, identity, nodes, sessions } from "./schema.ts";
import { backupHolds, looseFiles, packFiles } from "./schema-files.ts";
import type { Store } from "./store.ts";

/** Rows of one table, each in Postgres's own text form, which holds every type exactly. */
export interface Rows {
  table: string;
  rows: string[];
}

/** Where a pack lay at the moment of the rows. */
export type DumpedPack = Pick<PackRow, "id" | "place" | "file" | "index" | "keyId">;

/** A backup holds packs in a form of its own, and nothing of the files that they lay in. */
const skippedTables: string[] = [packFiles, looseFiles, backupHolds].map(getTableName);

const identityTable: string = getTableName(identity);

interface Table {
  schema: string;
  name: string;
  /** Columns whose values have no bound on their size. */
  wide: string[];
  references: string[];
}

/** Baton's tables but the list of migrations, each after those that it refers to. */
export async function listTables(sql: Sql): Promise<Table[]> {
  const schema = await findSchema(sql);
  if (!schema) return [];
  const tables = await sql<Table[]>`
    select ${schema}::text as schema, relname::text as name,
      array(select attname::text from pg_attribute
        where attrelid = c.oid and attnum > 0 and atttypid in ('bytea'::regtype, 'text'::regtype)) as wide,
      array(select target.relname::text from pg_constraint join pg_class target on target.oid = confrelid
        where conrelid = c.oid and contype = 'f' and confrelid <> c.oid) as references
    from pg_class c
    where relkind = 'r' and relnamespace = to_regnamespace(${schema}) and relname <> 'migrations'
      and (${schema === "baton"} or relname = any(${tablesInPublic}::text[]))
    order by name`;
  const depth = ({ references }: Table): number =>
    Math.max(0, ...tables.filter(({ name }) => references.includes(name)).map((table) => depth(table) + 1));
  return tables.sort((a, b) => depth(a) - depth(b));
}

function sizeOf({ wide }: Pick<Table, "wide">): string {
  return ["0", ...wide.map((column) => `coalesce(octet_length("${column}"), 0)`)].join(" + ");
}

interface Cursor {
  name: string;
  /** Absent for the list of packs. */
  table?: string;
  rowsPerFetch: number;
}

/** A fetch counts rows and not bytes, so a table, and the list of packs, has a cursor for each class of size. */
async function declareCursors(sql: Sql, held: boolean): Promise<Cursor[]> {
  await liftTimeouts(sql);
  // The rows of a fetch would otherwise pass through a temporary file, which a full disk refuses.
  if (!held) await sql`set local work_mem = '1GB'`;
  const cursors: Cursor[] = [];
  async function declare(table: string | undefined, select: string, size: string): Promise<void> {
    let above = -1;
    for (const upTo of [...limits.backup.rowClassBytes, 2 ** 31 - 1]) {
      const name = `backup_${randomId()}`;
      await sql.unsafe(`
        declare ${name} no scroll cursor ${held ? "with hold" : ""} for
        ${select} where ${size} > ${above} and ${size} <= ${upTo}`);
      cursors.push({ name, table, rowsPerFetch: Math.max(1, Math.floor(limits.backup.batchBytes / upTo)) });
      above = upTo;
    }
  }
  for (const { schema, name: table, wide } of await listTables(sql)) {
    if (skippedTables.includes(table)) continue;
    const row = table === identityTable ? "secrets" : "t::text";
    await declare(table, `select ${row} as row from ${schema}."${table}" t`, sizeOf({ wide }));
  }
  if (await hasPacks(sql)) await declare(undefined, "select * from baton.packs", "size");
  return cursors;
}

/** Release 0.1.0 had none, and a backup before an upgrade leaves its database as it is. */
export async function hasPacks(sql: Sql): Promise<boolean> {
  const [row] = await sql`select to_regclass('baton.packs') is not null as found`;
  return row?.found;
}

/** A backup must restore without the secret key, so it holds the identity unencrypted. */
function identityRow(stored: StoredIdentity, keySource: KeySource): string {
  return `(t,"${JSON.stringify(unlockIdentity(stored, keySource).identity).replace(/["\\]/g, "$&$&")}")`;
}

async function* fetchAll(sql: Sql, cursors: Cursor[], keySource: KeySource): AsyncGenerator<Rows | DumpedPack[]> {
  for (const { name, table, rowsPerFetch } of cursors) {
    for (let count = rowsPerFetch; count === rowsPerFetch; ) {
      const fetched = await sql.unsafe(`fetch ${rowsPerFetch} from ${name}`);
      count = fetched.length;
      if (count === 0) break;
      if (table === undefined) yield fetched as unknown as DumpedPack[];
      else
        yield { table, rows: fetched.map(({ row }) => (table === identityTable ? identityRow(row, keySource) : row)) };
    }
  }
}

const oneMoment = "isolation level repeatable read read only";

/** A copy takes two characters for each byte, and some for each row. Running out of room half way would end PGlite. */
async function hasRoomForCopy({ sql, disk }: Store): Promise<boolean> {
  if (!disk) return true;
  let bytes = 0;
  for (const table of await listTables(sql)) {
    const [row] = await sql.unsafe(`
      select coalesce(sum(2 * (${sizeOf(table)})::bigint + 256), 0)::float8 as bytes from ${table.schema}."${table.name}"`);
    bytes += row?.bytes;
  }
  return disk.spareBytes() > bytes;
}

/** All rows as they were at one moment, and then the packs that they name. */
export async function* dumpRows(store: Store): AsyncGenerator<Rows | DumpedPack[]> {
  const { sql } = store;
  // The embedded database has one session, which a slow reader should not hold. Held cursors copy their rows to disk.
  if (sql.options.max === 1 && (await hasRoomForCopy(store))) {
    const cursors = await sql.begin(oneMoment, (tx) => declareCursors(tx, true));
    try {
      yield* fetchAll(sql, cursors, store.keys.source);
    } finally {
      await sql.unsafe(cursors.map(({ name }) => `close ${name};`).join("")).catch(() => {});
    }
    return;
  }
  const connection = await sql.reserve();
  try {
    await connection.unsafe(`begin ${oneMoment}`);
    yield* fetchAll(connection, await declareCursors(connection, false), store.keys.source);
  } finally {
    await connection`rollback`.catch(() => {});
    connection.release();
  }
}

export async function readSchemaNumber(sql: Sql): Promise<number> {
  const [row] = await sql`select max(number) as number from ${sql((await findSchema(sql)) ?? "baton")}.migrations`;
  return row?.number;
}

export async function insertRows(sql: Sql, { table, rows }: Rows): Promise<void> {
  await sql`insert into baton.${sql(table)} select * from unnest(${rows}::text[]::baton.${sql(table)}[])`;
}

/** Inserting given values leaves a serial column's counter behind. */
export async function advanceSequences(sql: Sql): Promise<void> {
  const serials = await sql`
    select table_name, column_name from information_schema.columns
    where table_schema = 'baton' and (column_default like 'nextval(%' or is_identity = 'YES')`;
  for (const { tableName, columnName } of serials) {
    await sql`
      select setval(pg_get_serial_sequence(${`baton.${tableName}`}, ${columnName}), max(${sql(columnName)}))
      from baton.${sql(tableName)}`;
  }
}

/** Makes every node start again after a restore. Boot 0 marks those that have not done so yet. */
export async function endAllBoots(sql: Sql, restoredAtMs: number): Promise<void> {
  const ended = { boot: 0, standing: "dead", leaving: false } as const;
  const secrets = template`(${identity.secrets}::jsonb || ${JSON.stringify({ restoredAtMs })}::jsonb)::json`;
  await run(sql, db.update(nodes).set(ended).where(ne(nodes.standing, "removed")));
  await run(sql, db.delete(coordinators));
  await run(sql, db.update(identity).set({ secrets }));
}

export async function readIdsAfter(sql: Sql, after: string): Promise<string[]> {
  const { id } = sessions;
  const rows = await run(sql, db.select({ id }).from(sessions).where(gt(id, after)).orderBy(id).limit(200));
  return rows.map((row) => row.id);
}
