import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { chownSync, existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { promisify } from "node:util";
import postgres from "postgres";
import which from "which";
import { eventually } from "../eventually.ts";
import { freePort } from "./ports.ts";
import { dockerAnswers, type Server, startLocalServer } from "./server.ts";

const ready = "database system is ready to accept connections";
const settings = ["fsync=on", "max_connections=300"].flatMap((setting) => ["-c", setting]);
const nobody = 65534;
const urlOf = (port?: number) => `postgres://postgres@127.0.0.1:${port}/postgres`;

function binDirectory() {
  const onPath = which.sync("initdb", { nothrow: true });
  if (onPath) return dirname(realpathSync(onPath));
  const debian = "/usr/lib/postgresql";
  const major = existsSync(debian) && readdirSync(debian).sort().at(-1);
  if (!major) throw new Error("The tests need Postgres. `npm test` installs it, or says how.");
  return join(debian, major, "bin");
}

/** With `primaryPort`, it is a standby of that server. */
async function startLocal(port: number, primaryPort?: number) {
  const bin = binDirectory();
  const data = mkdtempSync(join(tmpdir(), "baton-postgres-"));
  // Postgres refuses to run as root.
  const user = process.getuid?.() === 0 ? { uid: nobody, gid: nobody } : undefined;
  if (user) chownSync(data, user.uid, user.gid);
  const spawn = { ...user, cwd: data, env: { LC_ALL: "C" } };
  const initArgs = ["-D", data, "--username=postgres", "--auth=trust", "--encoding=UTF8", "--no-sync"];
  const copyArgs = ["-D", data, "-d", urlOf(primaryPort), "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
  await promisify(execFile)(
    join(bin, primaryPort ? "pg_basebackup" : "initdb"),
    primaryPort ? copyArgs : initArgs,
    spawn,
  );
  const server = await startLocalServer({
    name: "postgres",
    command: join(bin, "postgres"),
    args: ["-D", data, "-h", "127.0.0.1", "-p", String(port), "-k", "", ...settings],
    ready: primaryPort ? "started streaming WAL" : ready,
    terminateSignal: "SIGINT",
    spawn,
  });
  return { ...server, stop: () => server.stop().then(() => rmSync(data, { recursive: true, force: true })) };
}

/** A connection for a test's own SQL, which finds Baton's tables by their bare names. */
export function inspect(url: string) {
  return postgres(url, { max: 1, onnotice: () => {}, connection: { search_path: "baton, public" } });
}

async function execute(url: string, statement: string) {
  const sql = inspect(url);
  return sql.unsafe(statement).finally(() => sql.end());
}

/** A real Postgres server, with fsync on, that the caller alone uses. */
export async function startPostgres(): Promise<Server> {
  const port = await freePort();
  if (!(await dockerAnswers())) return { ...(await startLocal(port)), url: urlOf(port) };

  const { startContainer } = await import("./container.ts");
  const password = randomUUID();
  const server = await startContainer({
    image: "postgres:17-alpine",
    args: settings,
    env: { POSTGRES_PASSWORD: password },
    port: { container: 5432, host: port },
    ready: new RegExp(ready),
  });
  const url = `postgres://postgres:${password}@127.0.0.1:${port}/postgres`;
  // The image first runs a server that takes no TCP connections, and it logs the same line.
  await eventually(() => execute(url, "select 1"));
  return { ...server, url };
}

/** A primary that commits nothing until its standby has it, and one URL for whichever takes writes. */
export async function startReplicatedPostgres() {
  const ports = [await freePort(), await freePort()] as const;
  const primary = await startLocal(ports[0]);
  const standby = await startLocal(ports[1], ports[0]);
  await execute(urlOf(ports[0]), "alter system set synchronous_standby_names = '*'");
  await execute(urlOf(ports[0]), "select pg_reload_conf()");
  await eventually(
    async () => (await execute(urlOf(ports[0]), "select from pg_stat_replication where sync_state = 'sync'")).length,
  );
  const hosts = ports.map((port) => `127.0.0.1:${port}`).join();
  return {
    url: `postgres://postgres@${hosts}/postgres?target_session_attrs=read-write`,
    killPrimary: primary.kill,
    promote: () => execute(urlOf(ports[1]), "select pg_promote()"),
    stop: () => Promise.all([primary.stop(), standby.stop()]),
  };
}

/** An empty database: on the server that the test run shares, or else on one of its own. */
export async function createDatabase(): Promise<{ url: string; stop(): Promise<void> }> {
  const shared = process.env.TEST_POSTGRES_URL;
  if (!shared) return startPostgres();
  const name = `test_${randomUUID().replaceAll("-", "")}`;
  await execute(shared, `create database ${name}`);
  // It goes with the server at the end of the run. Dropping it now would force a checkpoint on every other test.
  return { url: new URL(name, shared).href, stop: async () => {} };
}
