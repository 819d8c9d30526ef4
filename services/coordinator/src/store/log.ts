import { decodeEvents, type Event, type LogPage, limits } from "@baton/protocol";
import { and, asc, desc, eq, getTableColumns, gt, gte, lte, min, or, type SQL, sql as template } from "drizzle-orm";
import { type Chunk, spendingOf } from "../session/edit.ts";
import { joinBytes } from "./database/join-bytes.ts";
import { db, type Params, prepare, type Query, type Sql } from "./database/query.ts";
import { recordset } from "./database/recordset.ts";
import { log, sessions } from "./schema.ts";

export interface FencedChunk extends Chunk {
  holder: string;
  epoch: number;
  /** It holds a finished call, so the count of fruitless recoveries starts again. */
  progress: boolean;
}

/** Chunks as two parameters: their bytes end to end, and JSON of all else. */
interface Batch {
  bytes: Uint8Array;
  json: string;
}

function toBatch(chunks: readonly (Chunk & Partial<FencedChunk>)[]): Batch {
  const { joined, spans } = joinBytes(chunks.map(({ bytes }) => bytes));
  const rows = chunks.map(({ sessionId, records, holder, epoch, progress }, place) => {
    const { model, usage } = spendingOf(records);
    const { seq: lastSeq, atMs, node } = records.at(-1) as Event;
    const head = lastSeq - records.length;
    return { sessionId, lastSeq, atMs, node, model, ...usage, ...spans[place], place, holder, epoch, head, progress };
  });
  return { bytes: joined, json: JSON.stringify(rows) };
}

const { records: _, ...describing } = getTableColumns(log);
const { holder, epoch, head } = sessions;
const batchColumns = {
  ...describing,
  holder,
  epoch,
  head,
  progress: sessions.holdsSlot,
  place: head,
  start: head,
  length: head,
};
type Given = Record<keyof typeof batchColumns, SQL>;

function insertGiven(source: SQL, given: Given, bytes: SQL<Uint8Array>): SQL {
  const values = { ...given, records: template`substr(${bytes}::bytea, ${given.start}, ${given.length})` };
  const names = Object.keys(getTableColumns(log)) as (keyof typeof log.$inferSelect)[];
  const selected = template.join(
    names.map((name) => values[name]),
    template`, `,
  );
  return db.insert(log).select(template`select ${selected} from ${source}`).getSQL();
}

const insertChunks = prepare((p: Params<Batch>) => {
  const { relation, given } = recordset(p.json, batchColumns);
  return insertGiven(relation, given, p.bytes);
});

/** For a transaction that holds the sessions' locks. */
export function saveChunks(sql: Sql, chunks: readonly Chunk[]): Query[] {
  return chunks.length === 0 ? [] : [insertChunks(sql, toBatch(chunks))];
}

// Every round waits for this, so the check, the update and the insert are one statement. Drizzle can't join those three.
const appendFenced = prepare((p: Params<Batch>) => {
  const { relation, given } = recordset(p.json, batchColumns);
  const held = db
    .select({ id: sessions.id })
    .from(sessions)
    .where(
      and(
        eq(sessions.id, given.sessionId),
        eq(sessions.epoch, given.epoch),
        eq(sessions.head, given.head),
        // Unlike `=`, this can't use the index on holders, which would read all of the node's sessions.
        template`${sessions.holder} is not distinct from ${given.holder}`,
        eq(sessions.node, given.node),
        sessions.holdsSlot,
      ),
    )
    .for("no key update", { skipLocked: true });
  const totals = ["inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "costUsd"] as const;
  const advance = db
    .update(sessions)
    .set({
      head: given.lastSeq,
      recoveries: template`case when ${given.progress} then 0 else ${sessions.recoveries} end`,
      ...Object.fromEntries(totals.map((name) => [name, template`${sessions[name]} + ${given[name]}`])),
    })
    .from(template`accepted given`)
    .where(eq(sessions.id, given.sessionId));
  return template<{ place: number }[]>`
    with accepted as (select given.* from ${relation}, lateral ${held} held),
      advanced as (${advance.getSQL()} returning given.*),
      logged as (${insertGiven(template`advanced given`, given, p.bytes)})
    select place from advanced`;
});

/**
 * Stores each chunk whose writer holds its session at that epoch and head, and says of each whether it was stored.
 * A locked session is skipped rather than waited for, so this can't deadlock or stall the rest.
 */
export async function appendChunks(sql: Sql, chunks: readonly FencedChunk[]): Promise<boolean[]> {
  const stored = await appendFenced(sql, toBatch(chunks));
  const places = new Set(stored.map(({ place }) => place));
  return chunks.map((_, place) => places.has(place));
}

export const maxSeq = 2 ** 31 - 1;
/** Sizes are read without the content, so this many rows can be weighed for one page. */
const maxPageRows = 2000;

export interface Range {
  after: number;
  /** The last `seq` wanted. */
  through?: number;
  /** Take the page from the end of the range. */
  newest?: boolean;
}

interface Bounds {
  sessionId: string;
  after: number;
  through: number;
}

function preparePage(order: SQL): (sql: Sql, bounds: Bounds) => Query<LogPage> {
  return prepare((p: Params<Bounds>) => {
    const { lastSeq, records } = log;
    const inSession = eq(log.sessionId, p.sessionId);
    const lastRow = db
      .select({ seq: min(lastSeq) })
      .from(log)
      .where(and(inSession, gte(lastSeq, p.through)));
    const soFar = template`over (order by ${order} rows unbounded preceding)`;
    const place = template<number>`row_number() ${soFar}`.as("place");
    const bytes = template<number>`sum(octet_length(${records})) ${soFar}`.as("bytes");
    const weighed = db
      .select({ lastSeq, records, place, bytes })
      .from(log)
      .where(and(inSession, gt(lastSeq, p.after), lte(lastSeq, template`coalesce(${lastRow}, ${p.through})`)))
      .orderBy(order)
      .limit(maxPageRows)
      .as("weighed");
    return db
      .select({ lastSeq: weighed.lastSeq, records: weighed.records })
      .from(weighed)
      .where(or(eq(weighed.place, 1), lte(weighed.bytes, limits.pageBytes)))
      .orderBy(weighed.lastSeq);
  });
}

const oldestPage = preparePage(asc(log.lastSeq));
const newestPage = preparePage(desc(log.lastSeq));

/** The appends that hold one page of the range, in order. They pass `limits.pageBytes` only if a single one does. */
export function readAppends(sql: Sql, sessionId: string, { after, through = maxSeq, newest }: Range): Query<LogPage> {
  return (newest ? newestPage : oldestPage)(sql, { sessionId, after, through });
}

export async function readLog(sql: Sql, sessionId: string, range: Range): Promise<Event[]> {
  const { after, through = maxSeq } = range;
  const rows = await readAppends(sql, sessionId, range);
  return rows.flatMap((row) => decodeEvents(row.records)).filter(({ seq }) => seq > after && seq <= through);
}
