import { doublePrecision, primaryKey, text } from "drizzle-orm/pg-core";
import { baton } from "./schema.ts";

/** Running totals, so that checking a budget reads no log. They are kept only while the config sets a budget. */
export const spending = baton.table(
  "spending",
  {
    dayStartMs: doublePrecision().notNull(),
    owner: text().notNull(),
    provider: text().notNull(),
    loggedUsd: doublePrecision().notNull(),
    relayedUsd: doublePrecision().notNull(),
  },
  (table) => [primaryKey({ columns: [table.dayStartMs, table.owner, table.provider] })],
);
