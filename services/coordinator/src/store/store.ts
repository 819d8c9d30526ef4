import { BatonError, messageOf, version } from "@baton/protocol";
import { readMigrationFiles } from "drizzle-orm/migrator";
import { drizzle, type PostgresJsDatabase } from "drizzle-orm/postgres-js";
import postgres from "postgres";
import { isLoopback } from "../address.ts";
import { createIdentity, type Identity } from "./identity.ts";

export type Sql = postgres.ISql;
export type Query<Row extends object = postgres.Row> = postgres.PendingQuery<Row[]>;

export interface Store {
  /** For the batched statements that every round and turn pays for. */
  sql: postgres.Sql;
  /** For everything else. */
  db: PostgresJsDatabase;
  identity: Identity;
  close(): Promise<void>;
}

export type StoreOptions = ({ url: string } | { socketPath: string }) & {
  migrationsDir: string;
  /** Leaves the schema at its version, and fails on a database that is not Baton's. */
  asItIs?: boolean;
};

/** Every query looks rows up by an index. Without these, a plan made while a table was small goes on reading all of it. */
export const plannerSettings = {
  enable_seqscan: "off",
  enable_hashjoin: "off",
  enable_mergejoin: "off",
  plan_cache_mode: "force_generic_plan",
  jit: "off",
};
/** A frozen coordinator loses its locks. */
const timeouts = { idle_in_transaction_session_timeout: 3000, statement_timeout: 120_000 };

const lockIds = { migration: 0x6261_746f_6e01, placement: 0x6261_746f_6e02 };

/** Taken by every transaction that assigns sessions, or changes which nodes may hold them. */
export function lockPlacement(sql: Sql): Query {
  return sql`select pg_advisory_xact_lock(${lockIds.placement}::bigint)`;
}

/**
 * Postgres times out an idle transaction, but not one whose coordinator fell silent half way through sending a
 * statement or reading its result. This ends those, if they hold up another.
 */
export function endStalledTransactions(sql: Sql): Query {
  return sql`
    select pg_terminate_backend(pid) from pg_stat_activity
    where pid = any(array(select unnest(pg_blocking_pids(pid)) from pg_stat_activity where wait_event_type = 'Lock'))
      and datname = current_database() and application_name = 'baton' and wait_event_type = 'Client'
      and state_change < clock_timestamp() - ${timeouts.idle_in_transaction_session_timeout}::int * interval '1 ms'`;
}

export function nowMs(sql: Sql): postgres.Fragment {
  return sql`(extract(epoch from clock_timestamp())::float8 * 1000)`;
}

function driverErrorOf(error: unknown): unknown {
  return error instanceof Error && "params" in error && error.cause ? error.cause : error;
}

/** True if the same statement may succeed later: the connection, the server's resources or a lock was at fault. */
export function isTransient(thrown: unknown): boolean {
  const error = driverErrorOf(thrown);
  if (error instanceof postgres.PostgresError) return /^(08|25|40|53|55|57|58)/.test(error.code);
  const code = error instanceof Error && !(error instanceof BatonError) && "code" in error ? String(error.code) : "";
  return /^(E[A-Z_]+|CONNECT.*|QUE(RY|UE)_TIMEOUT|TRANSACTION_.*)$/.test(code) && !code.startsWith("ERR_");
}

export function describeDatabaseError(thrown: unknown): string {
  const error = driverErrorOf(thrown);
  return messageOf(error) || String((error as { code?: string }).code);
}

/** Drizzle's own runner takes no lock, so two coordinators that start together would both migrate. */
export async function migrate(sql: Sql, migrationsDir: string, through?: number): Promise<void> {
  const migrations = readMigrationFiles({ migrationsFolder: migrationsDir });
  const [{ encoding } = {}] = await sql`select current_setting('server_encoding') as encoding`;
  // SQL_ASCII keeps bytes as they come. Any other fails at the first character that it lacks.
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    throw new BatonError("invalid", `The database's encoding is ${encoding}. Create one with ENCODING 'UTF8'.`);
  }
  await sql`set local statement_timeout = 0`;
  await sql`select pg_advisory_xact_lock(${lockIds.migration}::bigint)`;
  await sql`create table if not exists migrations (number integer primary key, baton_version text not null)`;
  const [last] = await sql`select number, baton_version from migrations order by number desc limit 1`;
  const applied: number = last?.number ?? 0;
  if (applied > migrations.length) {
    const message = `The database was upgraded by Baton ${last?.batonVersion}, and this is ${version}. Upgrade Baton.`;
    throw new BatonError("conflict", message);
  }
  for (const [index, migration] of migrations.slice(applied, through).entries()) {
    await sql.unsafe(migration.sql.join("\n"));
    await sql`insert into migrations values (${applied + index + 1}, ${version})`;
  }
}

async function loadIdentity(sql: Sql): Promise<Identity> {
  const [row] = await sql`select secrets from identity`;
  if (row) return row.secrets;
  const created = createIdentity();
  await sql`insert into identity (secrets) values (${JSON.stringify(created)}::text::json)`;
  return created;
}

/** What the URL leaves open. libpq would try TLS, which hosted servers insist on, but the driver would not. */
function defaultsFor(url: string): { ssl?: "prefer" } {
  if (!/^postgres(ql)?:\/\//.test(url)) {
    throw new BatonError("invalid", "A database URL looks like postgres://USER:PASSWORD@HOST:5432/DATABASE.");
  }
  // The driver would take the user and the start of the password for a host.
  if (/^\w+:\/\/[^@?]*(\/[^?]*|\?[^=]*)@/.test(url)) {
    throw new BatonError("invalid", "In a database URL, write a password's / as %2F and its ? as %3F.");
  }
  try {
    // This only reads the URL and its certificates: the driver dials at the first query.
    const { ssl, path, host } = postgres(url).options;
    const isChosen = ssl || /[?&]ssl(mode)?=/.test(url) || process.env.PGSSLMODE;
    return isChosen || path || host.every(isLoopback) ? {} : { ssl: "prefer" };
  } catch (cause) {
    throw new BatonError("invalid", `Can't use the database URL: ${messageOf(cause)}.`, { cause });
  }
}

export function connect(options: StoreOptions): postgres.Sql {
  const common = {
    onnotice: (): void => {},
    transform: { column: { from: postgres.toCamel } },
    backoff: (): number => 0.2,
  };
  if ("socketPath" in options) {
    return postgres({ ...common, path: options.socketPath, user: "postgres", ssl: false, max: 1, max_lifetime: null });
  }
  const connection = { application_name: "baton", ...plannerSettings, ...timeouts };
  const waits = { connect_timeout: 10, queue_timeout: 30, query_timeout: 150 };
  return postgres(options.url, { ...common, ...defaultsFor(options.url), ...waits, connection });
}

/** Connects, migrates, and at the first start makes the cluster's identity. */
export async function openStore(options: StoreOptions): Promise<Store> {
  const sql = connect(options);
  try {
    const identity = await sql.begin(async (tx) => {
      if (!options.asItIs) await migrate(tx, options.migrationsDir);
      return loadIdentity(tx);
    });
    return { sql, db: drizzle(sql, { casing: "snake_case" }), identity, close: () => sql.end({ timeout: 2 }) };
  } catch (cause) {
    await sql.end({ timeout: 0 });
    if (cause instanceof BatonError) throw cause;
    const where = "url" in options ? ` at ${sql.options.host[0]}:${sql.options.port[0]}` : "";
    const message = `Can't use the database${where}: ${describeDatabaseError(cause)}. Check that it runs, and --database-url.`;
    throw new BatonError("unavailable", message, { cause });
  }
}
