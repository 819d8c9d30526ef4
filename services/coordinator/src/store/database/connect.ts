import type { Duplex } from "node:stream";
import { BatonError } from "@baton/protocol";
import postgres from "postgres";
import { describeDatabaseError } from "./errors.ts";
import { plannerSettings } from "./planner.ts";
import { parseDatabaseUrl, type Target, type Tls } from "./url.ts";

/** A server; or a database with a single session, behind a Unix socket or a stream in this process. */
export type Location = { url: string } | { socketPath: string } | { openStream(): Duplex };

export interface Connection {
  sql: postgres.Sql;
  /** Behind a pooler such as PgBouncer, no setting or prepared statement outlives its transaction. */
  isPooled: boolean;
  /** It is this home's own, and no other coordinator can reach it. */
  isEmbedded: boolean;
  /** For people. It holds no password. */
  description: string;
}

/** With these, a frozen coordinator loses its locks. In milliseconds. */
export const timeouts = { idle_in_transaction_session_timeout: 3000, statement_timeout: 120_000 };

type Options = postgres.Options<Record<string, postgres.PostgresType>>;

const common: Options = {
  onnotice: () => {},
  transform: { column: { from: postgres.toCamel } },
  backoff: () => 0.2,
  types: {
    // Drizzle has already turned a JSON column's value into text.
    json: { to: 114, from: [114, 3802], serialize: String, parse: JSON.parse },
    // Counts and positions are far below 2^53.
    int8: { to: 20, from: [20], serialize: String, parse: Number },
  },
};

function openPool(target: Target, ssl: Tls, isPooled: boolean): postgres.Sql {
  // A pooler refuses settings at login. The user's options come last, so they win.
  const settings = isPooled ? [] : Object.entries({ ...plannerSettings, ...timeouts });
  const options = [...settings.map(([name, value]) => `-c ${name}=${value}`), target.options ?? ""].join(" ").trim();
  return postgres(target.url, {
    ...common,
    ssl,
    prepare: !isPooled,
    connection: { application_name: target.applicationName, ...(options && { options }) },
    connect_timeout: target.connectTimeoutSeconds,
    keep_alive: target.keepaliveSeconds,
    queue_timeout: 30,
    query_timeout: 150,
  });
}

/** A pooler makes up the process id that it gives at login, since the real one changes between transactions. */
async function isBehindPooler(target: Target, ssl: Tls): Promise<boolean> {
  const sql = openPool(target, ssl, true);
  const rows = await sql`select pg_backend_pid() as pid`.finally(() => sql.end({ timeout: 0 }));
  return rows[0]?.pid !== rows.state.pid;
}

/** Whether the server answered, so that trying with or without TLS may go better. */
function wasRefused(error: unknown): boolean {
  return !/^(E(?!RR_)[A-Z_]+|CONNECT_TIMEOUT)$/.test(String((error as { code?: string }).code));
}

async function connectToServer(target: Target): Promise<Connection> {
  const failures: unknown[] = [];
  for (const ssl of target.tls) {
    try {
      const isPooled = await isBehindPooler(target, ssl);
      return { sql: openPool(target, ssl, isPooled), isPooled, isEmbedded: false, description: target.description };
    } catch (error) {
      failures.push(error);
      if (!wasRefused(error)) break;
    }
  }
  const why = [...new Set(failures.map(describeDatabaseError))].join("; then ");
  const advice = wasRefused(failures[0]) ? "Check --database-url" : "Check that it runs, and --database-url";
  throw new BatonError("unavailable", `Can't use the database at ${target.description}: ${why}. ${advice}.`, {
    cause: failures[0],
  });
}

export async function connect(location: Location): Promise<Connection> {
  if ("url" in location) return connectToServer(parseDatabaseUrl(location.url));
  const place = "socketPath" in location ? { path: location.socketPath } : { socket: location.openStream };
  const sql = postgres({ ...common, ...place, user: "postgres", ssl: false, max: 1, max_lifetime: null });
  return { sql, isPooled: false, isEmbedded: true, description: "embedded" };
}
