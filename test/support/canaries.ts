import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openStore, Places, restoreBackup } from "@baton/coordinator";
import { chunkOf, recordsOf } from "@baton/packs";
import { connect } from "../../services/coordinator/src/store/database/connect.ts";
import { listTables } from "../../services/coordinator/src/store/dump.ts";
import { migrationsDir } from "./machines.ts";
import { createDatabase } from "./servers/postgres.ts";

/** All that someone with the database alone can read. Binary columns are decoded. */
export async function dumpOf(url: string) {
  const { sql } = await connect({ url });
  const rows = [];
  for (const { name } of await listTables(sql)) rows.push(...(await sql`select t::text from baton.${sql(name)} t`));
  await sql.end();
  const text = rows.map(({ t }) => t).join("\n");
  return text.replace(/\\x([0-9a-f]+)/g, (_, hex) => Buffer.from(hex, "hex").toString("latin1"));
}

/** All that a backup's rows and stored files hold, with its packs decrypted and decompressed. */
export async function contentOf(backup: AsyncIterable<Uint8Array>) {
  const { url, stop } = await createDatabase();
  const keySource = { name: "a test", read: () => ["another-key-than-the-cluster-had-then"] };
  const options = { url, migrationsDir, keySource, home: "", storageUrl: undefined, env: {} };
  await restoreBackup(options, backup);
  const store = await openStore(options);
  const parts = [await dumpOf(url)];
  for (const { id, keyId, file, size } of await store.sql`select * from baton.packs`) {
    const sealed = await new Places(store, options).current.read(file, 0, size);
    const records = recordsOf(await store.keys.openPack({ id, keyId }, sealed as Uint8Array));
    parts.push(...records.map((record) => chunkOf(record).toString("latin1")));
  }
  await store.close().finally(stop);
  return parts.join("\n");
}

/** The files under a directory that hold `text`. */
export function filesHolding(directory: string, text: string) {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name))
    .filter((path) => {
      try {
        return readFileSync(path).includes(text);
      } catch {
        // It was removed meanwhile.
        return false;
      }
    });
}
