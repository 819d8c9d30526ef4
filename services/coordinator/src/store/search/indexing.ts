import { and, desc, eq, getTableColumns, isNotNull, isNull, sql as template } from "drizzle-orm";
import { rewindsOf, type SessionState } from "../../session/state.ts";
import { anyOf, db, nowMs, type Params, prepare, type Sql } from "../database/query.ts";
import { recordset } from "../database/recordset.ts";
import { lockSearch, pipelined } from "../database/transaction.ts";
import { sessions } from "../schema.ts";
import { searchCursors, searchWords } from "../schema-followers.ts";
import { fromRow } from "../session-row.ts";
import type { Store } from "../store.ts";
import { severalParts, titleMark } from "./terms.ts";

type Cursor = Pick<typeof searchCursors.$inferSelect, "through" | "rewinds" | "title">;

export interface Part {
  number: number;
  /** By word, the `seq` of the first record that has it. */
  places: Map<string, number>;
}

/** A session whose index is behind, with what the index has of it. */
export interface Unindexed {
  session: SessionState;
  title: string;
  cursor: Cursor | null;
  lastPart?: Part;
}

export interface Indexed extends Unindexed {
  through: number;
  lastPartNumber: number;
  /** They replace the stored parts from the first one's number on. Empty if no word has changed. */
  parts: Part[];
  titleWords: string[];
}

const cursorJson = template<Cursor | null>`(
  select json_build_object('through', through, 'rewinds', rewinds, 'title', title)
  from ${searchCursors} where session_id = sessions.id)`.as("cursor");

const readDue = prepare((p: Params<{ count: number; runningMs: number }>) => {
  const isRunningAndDue = template`coalesce(
    (select (through < sessions.head or title <> sessions.search_title) and abs(${nowMs} - at_ms) >= ${p.runningMs}::int
      from ${searchCursors} where session_id = sessions.id),
    abs(${nowMs} - sessions.updated_at_ms) >= ${p.runningMs}::int)`;
  const last = template<{ part: number; places: string } | null>`(
    select json_build_object('part', part, 'places', places)
    from ${searchWords} where session_id = sessions.id order by part desc limit 1)`.as("last");
  return db
    .select({ ...getTableColumns(sessions), cursor: cursorJson, last })
    .from(sessions)
    .where(and(isNull(sessions.parentId), sessions.unindexed, template`(not holds_slot or ${isRunningAndDue})`))
    .orderBy(desc(sessions.updatedAtMs))
    .limit(template.placeholder("count"));
});

function parsePlaces(places: string): Part["places"] {
  return new Map([...places.matchAll(/ ([^:]+):(\d+)/g)].map(([, word = "", seq]) => [word, Number(seq)]));
}

/** The most recently active first. A running session is due once its index is `runningMs` old. */
export async function readUnindexed(sql: Sql, count: number, runningMs: number): Promise<Unindexed[]> {
  return (await readDue(sql, { count, runningMs })).map(({ cursor, last, ...row }) => ({
    session: fromRow(row),
    title: row.searchTitle,
    cursor,
    lastPart: last ? { number: last.part, places: parsePlaces(last.places) } : undefined,
  }));
}

const readRunning = prepare(() =>
  db
    .select({ id: sessions.id })
    .from(sessions)
    .where(and(isNotNull(sessions.holder), sessions.holdsSlot))
    .limit(1),
);

export async function isAnyRunning(sql: Sql): Promise<boolean> {
  return (await readRunning(sql, {})).length > 0;
}

const readCursors = prepare((p: Params<{ ids: string[] }>) =>
  db.select({ id: sessions.id, cursor: cursorJson }).from(sessions).where(anyOf(sessions.id, p.ids)),
);

type Json = Params<{ json: string }>;
const { id, head, version } = sessions;

const deleteParts = prepare(
  (p: Json) => template`
    delete from ${searchWords} using ${recordset(p.json, { id, first: head }).relation}
    where session_id = given.id and part >= given.first`,
);

const insertParts = prepare(
  (p: Json) => template`
    insert into ${searchWords}
    select id, number, array_to_tsvector(string_to_array(words, ' ')), places
    from ${recordset(p.json, { id, number: head, words: id, places: id }).relation}`,
);

const upsertCursors = prepare(
  (p: Json) => template`
    insert into ${searchCursors}
    select given.*, ${nowMs} from ${recordset(p.json, { id, through: head, rewinds: head, title: id }).relation}
    on conflict (session_id) do update
    set (through, rewinds, title, at_ms) = (excluded.through, excluded.rewinds, excluded.title, excluded.at_ms)`,
);

// A session with a slot can add to its log without its row being saved, so it keeps its mark.
const clearMarks = prepare((p: Json) => {
  const { relation, given } = recordset(p.json, { id, through: head, version });
  const unchanged = db
    .select({ id })
    .from(sessions)
    .where(and(eq(id, given.id), eq(head, given.through), eq(version, given.version), eq(sessions.holdsSlot, false)))
    .for("no key update", { skipLocked: true });
  const ids = template`array(select unchanged.id from ${relation}, lateral ${unchanged} unchanged)`;
  return db.update(sessions).set({ unindexed: false }).where(anyOf(id, ids)).getSQL();
});

function partRows({ session, parts, lastPartNumber, titleWords }: Indexed): object[] {
  return parts.map(({ number, places }) => {
    const ofTitle = number === lastPartNumber ? titleWords.map((word) => titleMark + word) : [];
    const words = [...places.keys(), ...ofTitle, ...(lastPartNumber > 0 ? [severalParts] : [])].join(" ");
    return { id: session.id, number, words, places: [...places].map(([word, seq]) => ` ${word}:${seq}`).join("") };
  });
}

/**
 * Leaves out a session that was deleted, or indexed by another coordinator, since it was read. Resolves to the number of
 * sessions that it has brought up to date.
 */
export function saveIndexed(store: Store, indexed: readonly Indexed[]): Promise<number> {
  return pipelined(store, async ({ sql, begin, commit }) => {
    const [, stored] = await begin([
      lockSearch(sql),
      readCursors(sql, { ids: indexed.map(({ session }) => session.id) }),
    ]);
    const cursors = new Map(stored.map(({ id, cursor }) => [id, JSON.stringify(cursor)]));
    const fresh = indexed.filter(({ session, cursor }) => cursors.get(session.id) === JSON.stringify(cursor));
    const json = JSON.stringify(
      fresh.map(({ session, through, title, parts }) => {
        const { id, version } = session;
        return { id, version, through, title, rewinds: rewindsOf(session).length, first: parts[0]?.number };
      }),
    );
    await commit([
      deleteParts(sql, { json }),
      insertParts(sql, { json: JSON.stringify(fresh.flatMap(partRows)) }),
      upsertCursors(sql, { json }),
      clearMarks(sql, { json }),
    ]);
    return fresh.filter(({ session, through }) => through === session.log.head).length;
  });
}
