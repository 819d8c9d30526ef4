import { bigserial, boolean, doublePrecision, index, integer, primaryKey, text, unique } from "drizzle-orm/pg-core";
import { roles } from "../session/access.ts";
import { baton, bytea, userColumn } from "./schema.ts";

export const channels = baton.table(
  "channels",
  {
    id: text().primaryKey(),
    name: text().notNull().unique(),
    platform: text().notNull(),
    account: text().notNull(),
    token: text().notNull(),
    apiUrl: text().notNull(),
    /** An encoded `CreateRequest`. */
    session: bytea().notNull(),
    cursor: text().notNull().default(""),
    noticedAtMs: doublePrecision().notNull(),
    /** Raised when the channel changes hands or is edited, which makes its runner load it again. */
    epoch: integer().notNull().default(0),
    runner: text().notNull().default(""),
    runnerTokenId: text().notNull().default(""),
    leasedUntilMs: doublePrecision().notNull().default(0),
    failing: boolean().notNull().default(false),
    lastError: text().notNull().default(""),
    lastErrorAtMs: doublePrecision().notNull().default(0),
    owner: userColumn(),
  },
  // Two channels for one bot would both poll it.
  (table) => [unique("channels_account").on(table.platform, table.account)],
);

const owned = {
  channelId: text()
    .notNull()
    .references(() => channels.id, { onDelete: "cascade" }),
};

export const channelCodes = baton.table(
  "channel_codes",
  {
    ...owned,
    hash: text().notNull(),
    expiresAtMs: doublePrecision().notNull(),
    /** The sender of each wrong guess since the code was made. */
    guessers: text().array().notNull().default([]),
    /** Who asked for the code. */
    userId: userColumn(),
    role: text({ enum: roles }).notNull().default("operator"),
  },
  (table) => [primaryKey({ columns: [table.channelId, table.hash] })],
);

export const channelChats = baton.table(
  "channel_chats",
  {
    ...owned,
    id: text().notNull(),
    chat: bytea().notNull(),
    /** The user who paired it, and the role of their token. The chat acts as them. */
    userId: userColumn(),
    role: text({ enum: roles }).notNull().default("operator"),
  },
  (table) => [primaryKey({ columns: [table.channelId, table.id] })],
);

export const channelInbox = baton.table(
  "channel_inbox",
  {
    ...owned,
    id: text().notNull(),
    position: bigserial({ mode: "number" }),
    chatId: text().notNull(),
    /** Null once handled. The id stays for a while, in case the platform delivers it again. */
    message: bytea(),
    atMs: doublePrecision().notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.channelId, table.id] }),
    index("channel_inbox_age").on(table.channelId, table.atMs),
  ],
);

export const channelOutbox = baton.table(
  "channel_outbox",
  { ...owned, position: integer().notNull(), chatId: text().notNull(), message: bytea().notNull() },
  (table) => [primaryKey({ columns: [table.channelId, table.position] })],
);
