// How far the jobs that follow the log have read it, and what the search index holds.
import { customType, doublePrecision, index, integer, primaryKey, text } from "drizzle-orm/pg-core";
import { baton } from "./schema.ts";

/** The turns with spans that no collector has taken yet. */
export const tracedTurns = baton.table(
  "traced_turns",
  {
    sessionId: text().notNull(),
    /** The `seq` before the turn's prompt. */
    after: integer().notNull(),
    /** The spans that end up to this `seq` have been sent. */
    sent: integer().notNull(),
    agent: text().notNull(),
    model: text().notNull(),
    /** Until then one coordinator is sending its spans. The earliest is served first. */
    claimedUntilMs: doublePrecision().notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.sessionId, table.after] }),
    index("traced_turns_due").on(table.claimedUntilMs),
  ],
);

/** What a session's rows in `search_words` were made from. */
export const searchCursors = baton.table("search_cursors", {
  sessionId: text().primaryKey(),
  through: integer().notNull(),
  rewinds: integer().notNull(),
  title: text().notNull(),
  atMs: doublePrecision().notNull(),
});

const tsvector = customType<{ data: string }>({ dataType: () => "tsvector" });

/** A session's distinct words. A long one has several parts, and only the last is ever rewritten. */
export const searchWords = baton.table(
  "search_words",
  {
    sessionId: text().notNull(),
    part: integer().notNull(),
    words: tsvector().notNull(),
    /** ` WORD:SEQ` for each word, with the first record that has it. */
    places: text().notNull(),
  },
  (table) => [
    primaryKey({ columns: [table.sessionId, table.part] }),
    // Every search reads the index's list of pending entries, and one insert merges all of it, so it is kept short.
    index("search_words_words").using("gin", table.words).with({ gin_pending_list_limit: 256 }),
  ],
);
