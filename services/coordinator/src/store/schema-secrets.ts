import { sql } from "drizzle-orm";
import { boolean, doublePrecision, primaryKey, text, uniqueIndex } from "drizzle-orm/pg-core";
import { baton } from "./schema.ts";

export const secrets = baton.table(
  "secrets",
  {
    owner: text().notNull(),
    name: text().notNull(),
    /** Sealed. */
    value: text().notNull(),
    shared: boolean().notNull(),
    unmasked: boolean().notNull(),
    updatedAtMs: doublePrecision().notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.owner, table.name] }),
    uniqueIndex("secrets_shared").on(table.name).where(sql`${table.shared}`),
  ],
);
