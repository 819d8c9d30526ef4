import { sql as template } from "drizzle-orm";
import { type Connection, timeouts } from "./connect.ts";
import { prepare, type Query, run, type Sql } from "./query.ts";

/** What a direct connection is given at login. */
function applyTimeouts({ isPooled }: Connection, sql: Sql): Query[] {
  const settings = isPooled ? Object.entries(timeouts) : [];
  return settings.map(([name, ms]) => sql.unsafe(`set local ${name} = ${ms}`));
}

/** Commits unless `work` throws. */
export async function transaction<Result>(
  connection: Connection,
  work: (sql: Sql) => Promise<Result>,
): Promise<Result> {
  // The driver would await the elements of a result that is an array.
  const { result } = await connection.sql.begin(async (sql) => {
    if (connection.isPooled) await sql.batch(applyTimeouts(connection, sql));
    return { result: await work(sql) };
  });
  return result;
}

type Batch = Parameters<Sql["batch"]>[0];
type Results<Queries> = { -readonly [Index in keyof Queries]: Awaited<Queries[Index]> };

export interface Pipeline {
  sql: Sql;
  /** Starts the transaction and runs its first statements, in one round trip. */
  begin<const Queries extends Batch>(reads: Queries): Promise<Results<Queries>>;
  /** Runs the last statements and commits, in one round trip. */
  commit(writes: Batch): Promise<void>;
}

/** A transaction of two round trips, where `transaction` takes four. `work` must call `begin` first and `commit` last. */
export async function pipelined<Result>(
  connection: Connection,
  work: (pipeline: Pipeline) => Promise<Result>,
): Promise<Result> {
  using sql = await connection.sql.reserve();
  try {
    return await work({
      sql,
      async begin(reads) {
        const opening = [sql`begin`, ...applyTimeouts(connection, sql)];
        const results = await sql.batch([...opening, ...reads]);
        return results.slice(opening.length) as Results<typeof reads>;
      },
      commit: async (writes) => void (await sql.batch([...writes, sql`commit`])),
    });
  } catch (error) {
    // A rollback fails only on a lost connection, which has rolled back by itself.
    await sql`rollback`.catch(() => {});
    throw error;
  }
}

/** For a transaction that waits for a file or a client, or that rewrites whole tables. */
export async function liftTimeouts(sql: Sql): Promise<void> {
  for (const name of Object.keys(timeouts)) await sql.unsafe(`set local ${name} = 0`);
}

/** Advisory locks are shared by all users of a database, so these start with "baton" in ASCII. */
const lockIds = {
  migration: 0x6261_746f_6e01,
  placement: 0x6261_746f_6e02,
  packs: 0x6261_746f_6e03,
  search: 0x6261_746f_6e64,
};

function advisoryLock(id: number, mode: "" | "_shared" = ""): (sql: Sql) => Query {
  const lock = prepare(() => template.raw(`select pg_advisory_xact_lock${mode}(${id})`));
  return (sql) => lock(sql, {});
}

export const lockMigration = advisoryLock(lockIds.migration);

/** Taken by every transaction that assigns sessions, or changes which nodes may hold them. */
export const lockPlacement = advisoryLock(lockIds.placement);

/** Taken to write to the search index or delete from it, so that a deleted session's words can't come back. */
export const lockSearch = advisoryLock(lockIds.search);

/** Taken to remove a pack, and shared to change which chunks a session has. */
export const lockPacks = advisoryLock(lockIds.packs);
export const sharePacks = advisoryLock(lockIds.packs, "_shared");

/**
 * Postgres times out an idle transaction, but not one whose coordinator fell silent half way through sending a
 * statement or reading its result. This ends those, if they hold up another.
 */
export function endStalledTransactions(sql: Sql): Query {
  return run(
    sql,
    template`
      select pg_terminate_backend(pid) from pg_stat_activity
      where pid = any(array(select unnest(pg_blocking_pids(pid)) from pg_stat_activity where wait_event_type = 'Lock'))
        and datname = current_database() and usename = current_user and wait_event_type = 'Client'
        and application_name in ('baton', current_setting('application_name'))
        and state_change < clock_timestamp() - ${timeouts.idle_in_transaction_session_timeout}::int * interval '1 ms'`,
  );
}
