import { sql } from "drizzle-orm";
import { doublePrecision, index, integer, text, unique } from "drizzle-orm/pg-core";
import { roles } from "../session/access.ts";
import { baton, bytea } from "./schema.ts";
import { users } from "./schema-users.ts";

const owned = {
  id: text().primaryKey(),
  owner: text()
    .notNull()
    .references(() => users.id, { onDelete: "cascade" }),
  /** The role of the token that added it. It never acts with a higher one. */
  role: text({ enum: roles }).notNull(),
};

/** Schedules and triggers. Each kind leaves the other's columns at their defaults. */
export const automations = baton.table(
  "automations",
  {
    ...owned,
    kind: text({ enum: ["schedule", "trigger"] }).notNull(),
    name: text().notNull(),
    /** An encoded `RunRequest`. */
    run: bytea().notNull(),

    cron: text().notNull().default(""),
    timeZone: text().notNull().default(""),
    /** Null while it is paused. */
    nextAtMs: doublePrecision(),

    /** Sealed. */
    secret: text().notNull().default(""),
    events: text().array().notNull().default([]),
    maxPerHour: integer().notNull().default(0),
  },
  (table) => [
    unique("automations_name").on(table.owner, table.kind, table.name),
    index("automations_due").on(table.nextAtMs).where(sql`${table.nextAtMs} is not null`),
  ],
);

/** A firing is stored first, and its session started afterwards, by any coordinator. */
export const firings = baton.table(
  "firings",
  {
    /** Derives from its cause, and is the idempotency key of its prompt. */
    id: text().primaryKey(),
    automationId: text()
      .notNull()
      .references(() => automations.id, { onDelete: "cascade" }),
    atMs: doublePrecision().notNull(),
    state: text({ enum: ["pending", "started", "failed"] }).notNull(),
    sessionId: text().notNull(),
    problem: text().notNull().default(""),
    skipped: integer().notNull().default(0),
    event: text().notNull().default(""),
    /** A webhook's, while the firing is pending. */
    body: bytea(),
  },
  (table) => [
    index("firings_by_time").on(table.automationId, table.atMs),
    index("firings_pending").on(table.atMs).where(sql`${table.state} = 'pending'`),
  ],
);

export const notifiers = baton.table(
  "notifiers",
  {
    ...owned,
    /** Both are sealed. */
    url: text().notNull(),
    secret: text().notNull(),
    triedAtMs: doublePrecision().notNull().default(0),
    problem: text().notNull().default(""),
  },
  (table) => [index("notifiers_by_owner").on(table.owner)],
);

/** What a notifier has yet to take. */
export const notifications = baton.table(
  "notifications",
  {
    id: text().primaryKey(),
    notifierId: text()
      .notNull()
      .references(() => notifiers.id, { onDelete: "cascade" }),
    sessionId: text().notNull(),
    /** An `Alert`, as JSON. */
    alert: text().notNull(),
    dueAtMs: doublePrecision().notNull(),
    /** Failed deliveries so far. */
    tries: integer().notNull().default(0),
  },
  (table) => [
    index("notifications_due").on(table.notifierId, table.dueAtMs),
    index("notifications_by_session").on(table.sessionId),
  ],
);
