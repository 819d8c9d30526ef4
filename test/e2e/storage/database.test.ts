import { readFileSync } from "node:fs";
import { openStore } from "@baton/coordinator";
import postgres from "postgres";
import { beforeAll, expect, test } from "vitest";
import { eventually } from "../../support/eventually.ts";
import { migrationsDir, useMachines } from "../../support/machines.ts";
import { startPostgres } from "../../support/servers/postgres.ts";

const machines = useMachines();
const cas = { right: "", wrong: "" };
let url: string;

beforeAll(async () => {
  ({ url } = machines.own(await startPostgres()));
  const { cert, key, ca } = await machines.certificate("localhost");
  Object.assign(cas, { right: ca, wrong: (await machines.certificate("localhost")).ca });
  const sql = postgres(url, { max: 1 });
  // The server may be in a container, so it writes its own files.
  for (const [name, path] of Object.entries({ crt: cert, key })) {
    const lines = `select unnest(string_to_array('${readFileSync(path, "utf8")}', E'\\n'))`;
    await sql.unsafe(`copy (${lines}) to program 'umask 077; cat > server.${name}'`);
  }
  await sql`create database latin template template0 encoding 'LATIN1' locale 'C'`;
  await sql`alter system set ssl = on`;
  await sql`select pg_reload_conf()`;
  await sql.end();
  await eventually(() => usesTls("localhost", "sslmode=require"));
});

async function usesTls(host: string, query: string) {
  const filled = query.replace(/right|wrong/, (name) => encodeURIComponent(cas[name as keyof typeof cas]));
  const { sql, close } = await openStore({ url: `${url.replace("127.0.0.1", host)}?${filled}`, migrationsDir });
  const [row] = await sql`select ssl from pg_stat_ssl where pid = pg_backend_pid()`.finally(close);
  return row?.ssl;
}

test.each([
  ["localhost", "sslmode=disable", false],
  ["localhost", "sslmode=prefer", true],
  ["localhost", "sslmode=verify-full&sslrootcert=right", true],
  ["localhost", "sslmode=allow", false],
  ["localhost", "ssl=true", true],
  ["localhost", "sslmode=prefer&sslrootcert=wrong", false],
  ["127.0.0.1", "sslmode=require&sslrootcert=right", true],
  ["127.0.0.1", "sslmode=verify-ca&sslrootcert=right", true],
])("%s with %s", async (host, query, isEncrypted) => expect(await usesTls(host, query)).toBe(isEncrypted));

test.each([
  ["localhost", "sslmode=verify-full", "certificate"],
  ["localhost", "sslmode=verify-full&sslrootcert=wrong", "certificate"],
  ["127.0.0.1", "sslmode=verify-full&sslrootcert=right", "does not match"],
  ["localhost", "sslmode=verify-full&sslrootcert=missing.pem", "missing.pem"],
  ["localhost", "sslmode=require&sslrootcert=wrong", "certificate"],
  ["localhost", "sslmode=require&ssl_max_protocol_version=TLSv1", "protocol"],
  ["localhost", "options=-c%20no_such_setting%3D1", "no_such_setting"],
  ["localhost", "target_session_attrs=leader", "leader is not supported"],
])("%s with %s is refused", async (host, query, words) => {
  await expect(usesTls(host, query)).rejects.toMatchObject({
    name: "BatonError",
    message: expect.stringContaining(words),
  });
});

test("options reach the server, and win over Baton's own", async () => {
  const options = encodeURIComponent("-c work_mem=7MB -c statement_timeout=9s -c search_path=elsewhere");
  const { sql, close } = await openStore({ url: `${url}?options=${options}&application_name=a+b`, migrationsDir });
  const names = ["work_mem", "statement_timeout", "application_name", "enable_seqscan"];
  const rows = await sql`select current_setting(name) as value from unnest(${names}::text[]) name`.finally(close);
  expect(rows.map(({ value }) => value)).toEqual(["7MB", "9s", "a+b", "off"]);
});

test("a database that can't hold every character is refused at the start", async () => {
  await expect(openStore({ url: new URL("latin", url).href, migrationsDir })).rejects.toThrow("LATIN1");
});
