import { chmodSync, existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import which from "which";
import { Running } from "../processes.ts";
import { freePort } from "./ports.ts";

const debianPath = "/usr/sbin/pgbouncer";

/** The real PgBouncer in transaction mode, with its defaults, in front of one database. */
export async function startPgBouncer(databaseUrl: string, poolSize: number) {
  const url = new URL(databaseUrl);
  const port = await freePort();
  const directory = mkdtempSync(join(tmpdir(), "baton-pgbouncer-"));
  // It refuses to run as root, and the user that it becomes must read these.
  chmodSync(directory, 0o755);
  const asUser = process.getuid?.() === 0 ? ["--user", "nobody"] : [];
  const settings = `
[databases]
* = host=${url.hostname} port=${url.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = ${port}
unix_socket_dir =
auth_type = trust
auth_file = ${join(directory, "users")}
pool_mode = transaction
default_pool_size = ${poolSize}
server_round_robin = 1
`;
  writeFileSync(join(directory, "users"), `"${url.username}" "${url.password}"\n`);
  writeFileSync(join(directory, "pgbouncer.ini"), settings);
  const program = existsSync(debianPath) ? debianPath : which.sync("pgbouncer");
  const running = new Running("pgbouncer", program, [...asUser, join(directory, "pgbouncer.ini")]);
  await running.waitFor("process up");
  url.port = String(port);
  return { url: url.href, stop: () => running.dispose().then(() => rmSync(directory, { recursive: true })) };
}
