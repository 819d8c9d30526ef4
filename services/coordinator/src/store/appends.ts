// Writes to the log.
import type { Event } from "@baton/protocol";
import { and, eq, getTableColumns, type SQL, sql as template } from "drizzle-orm";
import { type Chunk, spendingOf } from "../session/edit.ts";
import type { InlinePack } from "../session/files.ts";
import { joinBytes } from "./database/join-bytes.ts";
import { db, nowMs, type Params, prepare, type Query, type Sql } from "./database/query.ts";
import { recordset } from "./database/recordset.ts";
import { type Checkpoints, checkpointInserts, toCheckpoints } from "./files/trees.ts";
import { log, sessions } from "./schema.ts";

export interface FencedChunk extends Chunk {
  holder: string;
  epoch: number;
  /** It holds a finished call, so the count of fruitless recoveries starts again. */
  progress: boolean;
  checkpoint?: RoutineCheckpoint;
}

export interface RoutineCheckpoint {
  /** Those that have changed. */
  trees: { name: string; root: string }[];
  pack: InlinePack | undefined;
  /** After this, the chunks that it names may have been collected. */
  expiresAtMs: number;
}

/** Chunks as two parameters: their bytes end to end, and JSON of all else. */
interface Batch {
  bytes: Uint8Array;
  json: string;
}

function toBatch(chunks: readonly (Chunk & Partial<FencedChunk>)[]): Batch {
  const { joined, spans } = joinBytes(chunks.map(({ bytes }) => bytes));
  const rows = chunks.map(({ sessionId, records, holder, epoch, progress, checkpoint }, place) => {
    const { model, usage } = spendingOf(records);
    const { seq: lastSeq, atMs, node, turn } = records.at(-1) as Event;
    const head = lastSeq - records.length;
    const fence = { holder, epoch, head, turn, expiresAtMs: checkpoint?.expiresAtMs };
    return { sessionId, lastSeq, atMs, node, model, ...usage, ...spans[place], place, progress, ...fence };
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
  turn: head,
  expiresAtMs: log.atMs,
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

// Every round waits for these, so the check, the update and the insert are one statement. Drizzle can't join those three.
function fencedInserts(p: Params<Batch>): SQL {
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
        template`(${given.expiresAtMs} is null or ${sessions.checkpointTurn} = ${given.turn} and ${given.expiresAtMs} > ${nowMs})`,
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
  return template`
    accepted as (select given.* from ${relation}, lateral ${held} held),
    advanced as (${advance.getSQL()} returning given.*),
    logged as (${insertGiven(template`advanced given`, given, p.bytes)})`;
}

const storedPlaces = template`select place from advanced`;
const appendRecords = prepare(
  (p: Params<Batch>) => template<{ place: number }[]>`with ${fencedInserts(p)} ${storedPlaces}`,
);
const appendWithCheckpoints = prepare((p: Params<Batch & Checkpoints>) => {
  const checkpoints = checkpointInserts(p, template`place = any(array(${storedPlaces}))`);
  return template<{ place: number }[]>`with ${fencedInserts(p)}, ${checkpoints} ${storedPlaces}`;
});

function checkpointsOf(chunks: readonly FencedChunk[]): Checkpoints {
  const trees = chunks.flatMap(({ sessionId, records, checkpoint }, place) => {
    const { turn, seq } = records.at(-1) as Event;
    return checkpoint?.trees.map(({ name, root }) => ({ sessionId, name, root, turn, seq, place })) ?? [];
  });
  const packs = chunks.flatMap(({ sessionId, checkpoint }, place) =>
    checkpoint?.pack ? [{ ...checkpoint.pack, sessionId, place }] : [],
  );
  return toCheckpoints(trees, packs);
}

/**
 * Stores each chunk whose writer holds its session at that epoch and head, and says of each whether it was stored.
 * A locked session is skipped rather than waited for, so this can't deadlock or stall the rest.
 */
export async function appendChunks(sql: Sql, chunks: readonly FencedChunk[]): Promise<boolean[]> {
  const batch = toBatch(chunks);
  // Postgres opens every table that a statement names, which most rounds need not pay for.
  const stored = await (chunks.some(({ checkpoint }) => checkpoint?.trees.length || checkpoint?.pack)
    ? appendWithCheckpoints(sql, { ...batch, ...checkpointsOf(chunks) })
    : appendRecords(sql, batch));
  const places = new Set(stored.map(({ place }) => place));
  return chunks.map((_, place) => places.has(place));
}
