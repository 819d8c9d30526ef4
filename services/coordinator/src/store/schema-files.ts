import { sql } from "drizzle-orm";
import { bigserial, boolean, customType, doublePrecision, index, integer, primaryKey, text } from "drizzle-orm/pg-core";
import { baton, bytea } from "./schema.ts";

/** One character, `0` or `1`, for each chunk of a pack. */
const bits = customType<{ data: string }>({ dataType: () => "varbit" });

/** Each root that a session's named tree has had. The last is its present one. */
export const trees = baton.table(
  "trees",
  {
    sessionId: text().notNull(),
    name: text().notNull(),
    number: bigserial({ mode: "number" }),
    /** Null marks a stretch of history that was not kept. */
    root: text(),
    /** The turn in which it was set. A half stands for the time between two turns. */
    turn: doublePrecision().notNull(),
    /** The head of the session's log then. */
    seq: integer().notNull(),
    atMs: doublePrecision().notNull(),
  },
  (table) => [primaryKey({ columns: [table.sessionId, table.name, table.number] })],
);

export const packs = baton.table(
  "packs",
  {
    id: text().primaryKey(),
    owner: text().notNull(),
    /** `postgres`, `directory`, or an `s3://` URL. */
    place: text().notNull(),
    /** Its name there. A restore gives it a new one, so that two clusters never share a file. */
    file: text().notNull(),
    size: integer().notNull(),
    /** A `PackIndex`. */
    index: bytea().notNull(),
    /** It came in an append, and waits in Postgres to be merged with others. Only its own session looks in it. */
    inline: boolean().notNull(),
    /** What was wrong when it was last read. */
    problem: text(),
    createdAtMs: doublePrecision().notNull(),
    /** When to see whether it should be rewritten or removed. */
    sweepAtMs: doublePrecision(),
    /** The data key that its file is encrypted with. Null if the cluster had no secret key. */
    keyId: text(),
  },
  (table) => [
    index("packs_listed").on(table.owner, table.createdAtMs).where(sql`not ${table.inline}`),
    index("packs_sweepable").on(table.sweepAtMs).where(sql`${table.sweepAtMs} is not null`),
  ],
);

/** Which chunks of which packs a session has. It can read and name no others. */
export const grants = baton.table(
  "grants",
  {
    sessionId: text().notNull(),
    packId: text().notNull(),
    chunks: bits().notNull(),
    /** Those that a message or a result names, which last as long as the session. */
    attached: bits().notNull(),
    /** When a writer last counted on it. Collection leaves it alone for a while after. */
    usedAtMs: doublePrecision().notNull(),
  },
  (table) => [primaryKey({ columns: [table.sessionId, table.packId] }), index("grants_of_pack").on(table.packId)],
);

/** Sessions that may have chunks that nothing names any more. */
export const collections = baton.table(
  "collections",
  {
    sessionId: text().primaryKey(),
    dueAtMs: doublePrecision().notNull(),
    /** Counts the requests, so that one made during a collection is not lost. */
    version: integer().notNull(),
  },
  (table) => [index("collections_due").on(table.dueAtMs)],
);

/** The place `postgres`. */
export const packFiles = baton.table("pack_files", { file: text().primaryKey(), bytes: bytea().notNull() });

/** Files that belong to no pack: one is being written, or its pack is gone. */
export const looseFiles = baton.table("loose_files", {
  file: text().primaryKey(),
  place: text().notNull(),
  removeAtMs: doublePrecision().notNull(),
});

/** While a backup is being taken, no file is removed. */
export const backupHolds = baton.table("backup_holds", {
  id: text().primaryKey(),
  untilMs: doublePrecision().notNull(),
});

// Where release 0.1.0 kept files. A coordinator empties these into packs when it starts.

export const oldFiles = baton.table(
  "files",
  {
    sessionId: text().notNull(),
    tree: text().notNull(),
    path: text().notNull(),
    kind: text({ enum: ["file", "directory", "symlink"] }).notNull(),
    mode: integer().notNull(),
    size: doublePrecision().notNull(),
    chunks: text().array().notNull(),
    target: text().notNull(),
  },
  (table) => [primaryKey({ columns: [table.sessionId, table.tree, table.path] })],
);

export const oldBlobs = baton.table(
  "blobs",
  {
    sessionId: text().notNull(),
    hash: text().notNull(),
    bytes: bytea().notNull(),
    attached: boolean().notNull().default(false),
    unused: boolean().notNull().default(false),
  },
  (table) => [primaryKey({ columns: [table.sessionId, table.hash] })],
);
