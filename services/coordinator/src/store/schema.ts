import type { NodeProfile } from "@baton/protocol";
import { type HasDefault, type NotNull, sql } from "drizzle-orm";
import {
  boolean,
  check,
  customType,
  doublePrecision,
  index,
  integer,
  json,
  type PgTextBuilderInitial,
  pgSchema,
  primaryKey,
  text,
  uniqueIndex,
} from "drizzle-orm/pg-core";
import { firstUserId, roles } from "../session/access.ts";
import type { StoredIdentity } from "./identity.ts";

// Times are milliseconds since 1970, as in the API. Leases and expiries are by the database's clock.

/** A schema of its own lets Baton share a database with another application. */
export const baton = pgSchema("baton");

export const bytea = customType<{ data: Uint8Array }>({ dataType: () => "bytea" });

/** A user's id. The default gives the first user whatever a release without users has stored. */
export const userColumn = (): HasDefault<NotNull<PgTextBuilderInitial<"", [string, ...string[]]>>> =>
  text().notNull().default(firstUserId);

/** One row: the secrets that make these coordinators one cluster. */
export const identity = baton.table("identity", {
  only: boolean().primaryKey().default(true),
  secrets: json().$type<StoredIdentity>().notNull(),
});

export const coordinators = baton.table("coordinators", {
  url: text().primaryKey(),
  seenAtMs: doublePrecision().notNull(),
});

export const credentials = baton.table(
  "credentials",
  {
    id: text().primaryKey(),
    /** A `revoked` token stays, so that seeding its secret again does not bring it back. A `chat` is named after its channel's id. */
    kind: text({ enum: ["token", "invite", "link", "cookie", "chat", "revoked"] }).notNull(),
    hash: text().notNull().unique(),
    name: text().notNull().default(""),
    role: text({ enum: [...roles, "join"] }).notNull(),
    /** The token that a link or cookie derives from, and is revoked with. */
    tokenId: text(),
    usesLeft: integer(),
    expiresAtMs: doublePrecision(),
    createdAtMs: doublePrecision().notNull(),
    userId: userColumn(),
  },
  (table) => [check("credentials_uses", sql`${table.usesLeft} >= 0`)],
);

const newRevision = sql`floor(random() * 2147483647)`;

export const nodes = baton.table(
  "nodes",
  {
    id: text().primaryKey(),
    name: text().notNull(),
    hash: text().notNull().unique(),
    natsPublicKey: text().notNull().unique(),
    profile: json().$type<NodeProfile>().notNull(),
    boot: doublePrecision().notNull().default(0),
    /** A `silent` node's lease has lapsed, but its commands may still run. A `dead` boot is known to be over. */
    standing: text({ enum: ["live", "silent", "dead", "removed"] }).notNull(),
    draining: boolean().notNull().default(false),
    /** When a drain ends running commands. 0 leaves that to the default. */
    drainByMs: doublePrecision().notNull().default(0),
    /** Set when the node is removed: until when its NATS credential could still be valid. */
    revokedUntilMs: doublePrecision(),
    leaving: boolean().notNull().default(false),
    sleeping: boolean().notNull().default(false),
    seenAtMs: doublePrecision().notNull().default(0),
    owner: userColumn(),
    /** The role of the token that invited it. */
    ownerRole: text({ enum: roles }).notNull().default("operator"),
    /** Drawn anew at each change but a lease's renewal. A count could repeat after the database has gone back in time. */
    revision: integer()
      .notNull()
      .default(newRevision)
      .$onUpdate(() => newRevision),
  },
  (table) => [uniqueIndex("nodes_name").on(table.name).where(sql`${table.standing} <> 'removed'`)],
);

export const sessions = baton.table(
  "sessions",
  {
    id: text().primaryKey(),
    parentId: text(),
    /** The title without letter case, folded here so that search doesn't depend on the database's locale. */
    searchTitle: text().notNull(),
    folder: text().notNull(),
    pinned: boolean().notNull(),
    origin: text().notNull(),
    state: text({ enum: ["idle", "waiting", "running", "needs_input"] }).notNull(),
    node: text().notNull(),
    holder: text(),
    holdsSlot: boolean().notNull(),
    /** The id of the node where its background commands may have written files, while no node holds it. */
    backgroundNode: text(),
    /** The open turn, while a checkpoint would change nothing in this row that any append doesn't. */
    checkpointTurn: integer(),
    epoch: integer().notNull(),
    head: integer().notNull(),
    recoveries: integer().notNull(),
    version: integer().notNull(),
    controlVersion: integer().notNull(),
    /** Waiting sessions with the same needs form one line. */
    line: text(),
    waitingSinceMs: doublePrecision().notNull(),
    /** When its turn times out. */
    dueMs: doublePrecision(),
    /** While it waits only for a slot: the ids of the nodes that it could use, with spaces between. */
    wantedNodes: text(),
    inputTokens: doublePrecision().notNull(),
    outputTokens: doublePrecision().notNull(),
    cacheReadTokens: doublePrecision().notNull(),
    cacheWriteTokens: doublePrecision().notNull(),
    costUsd: doublePrecision(),
    updatedAtMs: doublePrecision().notNull(),
    /** JSON of all that no query filters on. Not `jsonb`, which refuses the NUL that a command may hold. */
    detail: text().notNull(),
    owner: userColumn(),
    /** The users that it is shared with, or null if there are none. */
    sharedWith: text().array(),
    /** Set whenever the row is saved, and cleared once the search index has caught up. */
    unindexed: boolean().notNull().default(true),
  },
  (table) => [
    check("sessions_state", sql`${table.state} in ('idle', 'waiting', 'running', 'needs_input')`),
    check("sessions_idle_unheld", sql`${table.state} <> 'idle' or ${table.holder} is null`),
    // The trailing columns let a search scan the index alone.
    index("sessions_listed")
      .on(table.pinned, table.updatedAtMs, table.id, table.searchTitle, table.folder, table.origin, table.owner)
      .where(sql`${table.parentId} is null`),
    index("sessions_shared").on(table.id).where(sql`${table.sharedWith} is not null`),
    index("sessions_unindexed").on(table.updatedAtMs).where(sql`${table.parentId} is null and ${table.unindexed}`),
    index("sessions_held").on(table.holder).where(sql`${table.holder} is not null`),
    index("sessions_background").on(table.backgroundNode).where(sql`${table.backgroundNode} is not null`),
    index("sessions_waiting").on(table.line, table.waitingSinceMs).where(sql`${table.line} is not null`),
    index("sessions_due").on(table.dueMs).where(sql`${table.dueMs} is not null`),
    index("sessions_children").on(table.parentId).where(sql`${table.parentId} is not null`),
  ],
);

// The tables below have no foreign key: it would cost a lookup for each row, and every writer holds the session's lock.

/** One row for each append. */
export const log = baton.table(
  "log",
  {
    sessionId: text().notNull(),
    lastSeq: integer().notNull(),
    /** An encoded `Events`. */
    records: bytea().notNull(),
    atMs: doublePrecision().notNull(),
    node: text().notNull(),
    /** Set, with the usage below, where the records include a model's reply. */
    model: text(),
    inputTokens: doublePrecision().notNull(),
    outputTokens: doublePrecision().notNull(),
    cacheReadTokens: doublePrecision().notNull(),
    cacheWriteTokens: doublePrecision().notNull(),
    costUsd: doublePrecision(),
  },
  (table) => [primaryKey({ columns: [table.sessionId, table.lastSeq] })],
);

/** What deleted sessions spent: one row for each of their log's rows that had a `model`. */
export const pastUsage = baton.table("past_usage", {
  atMs: doublePrecision().notNull(),
  node: text().notNull(),
  model: text().notNull(),
  inputTokens: doublePrecision().notNull(),
  outputTokens: doublePrecision().notNull(),
  cacheReadTokens: doublePrecision().notNull(),
  cacheWriteTokens: doublePrecision().notNull(),
  costUsd: doublePrecision(),
  owner: userColumn(),
});

/** The content of inbox items. Their order is in the session's row. */
export const inbox = baton.table(
  "inbox",
  { sessionId: text().notNull(), id: text().notNull(), item: bytea().notNull() },
  (table) => [primaryKey({ columns: [table.sessionId, table.id] })],
);

export const receipts = baton.table(
  "receipts",
  { sessionId: text().notNull(), key: text().notNull(), receipt: bytea().notNull() },
  (table) => [primaryKey({ columns: [table.sessionId, table.key] })],
);

/** The temporary ids under which logs are being copied for forks. */
export const unfinishedForks = baton.table("unfinished_forks", {
  id: text().primaryKey(),
  startedAtMs: doublePrecision().notNull(),
});

/** Rules approved `always`. */
export const rules = baton.table(
  "rules",
  {
    rule: text().notNull(),
    userId: userColumn(),
    /** Empty for a rule of release 0.1.0, which holds in all of its user's projects. */
    project: text().notNull().default(""),
  },
  (table) => [index("rules_of_user").on(table.userId)],
);

/** Only the id remains, so that no snapshot or repeated request brings a deleted session back. */
export const deletedSessions = baton.table("deleted_sessions", { id: text().primaryKey() });

/** Deleted sessions whose files a node has yet to remove. */
export const purges = baton.table("purges", { nodeId: text().notNull(), sessionId: text().notNull() }, (table) => [
  primaryKey({ columns: [table.nodeId, table.sessionId] }),
]);
