// Drizzle's own runner takes no lock, so two coordinators that start together would both migrate.
import { BatonError, version } from "@baton/protocol";
import { readMigrationFiles } from "drizzle-orm/migrator";
import type { Sql } from "./query.ts";
import { liftTimeouts, lockMigration } from "./transaction.ts";

/** Release 0.1.0 kept its tables in `public`, where another application's may stand beside them. */
export const tablesInPublic = [
  ...["migrations", "identity", "coordinators", "credentials", "nodes", "sessions", "log", "inbox", "receipts"],
  ...["files", "blobs", "rules", "deleted_sessions", "purges"],
  ...["channels", "channel_codes", "channel_chats", "channel_inbox", "channel_outbox"],
];

/** The schema that holds Baton's tables, if the database has them. */
export async function findSchema(sql: Sql): Promise<"baton" | "public" | undefined> {
  const [found] = await sql`
    select nspname as name from pg_attribute
      join pg_class on pg_class.oid = attrelid join pg_namespace on pg_namespace.oid = relnamespace
    where attname = 'baton_version' and relname = 'migrations' and relkind = 'r' and nspname in ('baton', 'public')
    order by nspname`;
  return found?.name;
}

async function checkEncoding(sql: Sql): Promise<void> {
  const [{ encoding } = {}] = await sql`select current_setting('server_encoding') as encoding`;
  // SQL_ASCII keeps bytes as they come. Any other fails at the first character that it lacks.
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    throw new BatonError("invalid", `The database's encoding is ${encoding}. Create one with ENCODING 'UTF8'.`);
  }
}

/** An administrator may have made the schema for a role that can't. */
async function createSchema(sql: Sql): Promise<void> {
  const [{ exists, mayCreate, role, tables } = {}] = await sql`
    select to_regnamespace('baton') is not null as exists, quote_ident(current_user) as role,
      has_database_privilege(current_database(), 'create') as may_create,
      array(select relname::text from pg_class where relnamespace = to_regnamespace('baton') and relkind = 'r') as tables`;
  if (tables.length > 0) {
    const message = `Baton keeps its tables in the schema "baton", which holds another's: ${tables.join(", ")}.`;
    throw new BatonError("conflict", `${message} Use another database.`);
  }
  if (exists) return;
  if (!mayCreate) {
    const message = `Baton keeps its tables in the schema "baton", which the role ${role} may not create.`;
    throw new BatonError(
      "invalid",
      `${message} Have the database's owner run: CREATE SCHEMA baton AUTHORIZATION ${role};`,
    );
  }
  await sql`create schema baton`;
}

async function moveFromPublic(sql: Sql): Promise<void> {
  for (const table of tablesInPublic) await sql`alter table if exists public.${sql(table)} set schema baton`;
  // Release 0.1.0 reads this and says that it is too old. Without it, it would start an empty cluster.
  await sql`create view public.migrations as select * from baton.migrations`;
}

/** Applies the migrations that the database lacks, or only the first `through`. Call it in a transaction. */
export async function migrate(sql: Sql, migrationsDir: string, through?: number): Promise<void> {
  const migrations = readMigrationFiles({ migrationsFolder: migrationsDir });
  await checkEncoding(sql);
  await liftTimeouts(sql);
  await lockMigration(sql);
  const schema = await findSchema(sql);
  if (schema !== "baton") await createSchema(sql);
  if (schema === "public") await moveFromPublic(sql);
  if (!schema) await sql`create table baton.migrations (number integer primary key, baton_version text not null)`;
  const [last] = await sql`select number, baton_version from baton.migrations order by number desc limit 1`;
  const applied: number = last?.number ?? 0;
  if (applied > migrations.length) {
    const message = `The database was upgraded by Baton ${last?.batonVersion}, and this is ${version}. Upgrade Baton.`;
    throw new BatonError("conflict", message);
  }
  // The migrations of 0.1.0 name no schema, except `public` in their foreign keys.
  await sql`set local search_path = baton`;
  for (const [index, migration] of migrations.slice(applied, through).entries()) {
    await sql.unsafe(migration.sql.join("\n").replaceAll('"public".', '"baton".'));
    await sql`insert into baton.migrations values (${applied + index + 1}, ${version})`;
  }
}
