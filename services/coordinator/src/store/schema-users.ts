import { bigserial, boolean, doublePrecision, index, text } from "drizzle-orm/pg-core";
import { roles } from "../session/access.ts";
import { baton } from "./schema.ts";

export const users = baton.table("users", {
  /** The user's name. */
  id: text().primaryKey(),
  role: text({ enum: roles }).notNull(),
  /** Their tokens are dead, and what they own is being handed over. The row goes when that is done. */
  leaving: boolean().notNull().default(false),
  createdAtMs: doublePrecision().notNull(),
});

/** Names sessions and users without referring to them, so it outlives both. */
export const audit = baton.table(
  "audit",
  {
    number: bigserial({ mode: "number" }).primaryKey(),
    atMs: doublePrecision().notNull(),
    userId: text().notNull(),
    action: text().notNull(),
    target: text().notNull(),
    detail: text().notNull(),
  },
  (table) => [index("audit_by_user").on(table.userId, table.number)],
);
