import { notLike, sql as template } from "drizzle-orm";
import type { PgColumn } from "drizzle-orm/pg-core";
import { columnName, db, renamed, run, type Sql } from "../database/query.ts";
import { automations, notifiers } from "../schema-automation.ts";
import { channels } from "../schema-channels.ts";
import { secrets } from "../schema-secrets.ts";
import type { Keyring } from "./keyring.ts";

/** Every text column that holds what `Keyring.seal` gave. A rotation encrypts these again. */
const sealedColumns: PgColumn[] = [
  // One to a line.
  channels.token,
  automations.secret,
  notifiers.url,
  notifiers.secret,
  secrets.value,
];

/** Seals every value that is unencrypted, or under an earlier data key. One that changes meanwhile is left alone. */
export async function resealColumns(sql: Sql, keys: Keyring): Promise<void> {
  if (!keys.currentId) return;
  for (const column of sealedColumns) {
    const stale = db
      .select({ stored: renamed(column, "stored") })
      .from(column.table)
      .where(notLike(column, `sealed.${keys.currentId}.%`));
    for (const { stored } of await run(sql, stale)) {
      if (!stored) continue;
      const sealed = keys.seal(await keys.open(stored as string));
      const name = template.identifier(columnName(column));
      await run(sql, template`update ${column.table} set ${name} = ${sealed} where ${name} = ${stored}`);
    }
  }
}
