import type { Event } from "@baton/protocol";
import { eq, lt, sql as template } from "drizzle-orm";
import { type Chunk, chunkOf } from "../session/edit.ts";
import { saveChunks } from "./appends.ts";
import { anyOf, db, nowMs, run, type Sql } from "./database/query.ts";
import { readLog } from "./log.ts";
import { log, unfinishedForks } from "./schema.ts";
import { type Store, transaction } from "./store.ts";

const recordsPerChunk = 50;

async function recordAt(sql: Sql, sessionId: string, seq: number): Promise<Event | undefined> {
  return (await readLog(sql, sessionId, { after: seq - 1, through: seq }))[0];
}

/** The first `seq` from 1 to `head` whose record passes a test that all later ones pass too, or else `head + 1`. */
async function bisect(sql: Sql, sessionId: string, head: number, passes: (record: Event) => boolean): Promise<number> {
  let [low, high] = [1, head + 1];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    const record = await recordAt(sql, sessionId, middle);
    if (!record || passes(record)) high = middle;
    else low = middle + 1;
  }
  return low;
}

/** The `seq` of the last record before a turn's prompt. */
export async function findSeqBefore(sql: Sql, sessionId: string, head: number, turn: number): Promise<number> {
  return (await bisect(sql, sessionId, head, (record) => record.turn >= turn)) - 1;
}

/** A turn's `done`. What happens between it and the next prompt carries the turn's number too. */
export async function findDone(sql: Sql, sessionId: string, head: number, turn: number): Promise<Event | undefined> {
  for (let through = await findSeqBefore(sql, sessionId, head, turn + 1); through > 0; ) {
    const records = await readLog(sql, sessionId, {
      after: Math.max(through - recordsPerChunk, 0),
      through,
      newest: true,
    });
    const done = records.findLast((record) => record.type === "done" && record.turn === turn);
    if (done || records[0]?.turn !== turn) return done;
    through = records[0].seq - 1;
  }
  return undefined;
}

/**
 * Copies a log a page at a time, outside any transaction, so that a long one holds up nothing. The copy is stored under
 * `copyId`, which is no session's, until `finishFork`.
 */
export async function copyLog(
  sql: Sql,
  { sessionId, copyId, through }: { sessionId: string; copyId: string; through: number },
  convert: (record: Event) => Event,
): Promise<void> {
  await run(sql, db.insert(unfinishedForks).values({ id: copyId, startedAtMs: nowMs }));
  for (let after = 0; after < through; ) {
    const page = (await readLog(sql, sessionId, { after, through })).map(convert);
    const chunks: Chunk[] = [];
    for (let start = 0; start < page.length; start += recordsPerChunk) {
      chunks.push(chunkOf(copyId, page.slice(start, start + recordsPerChunk)));
    }
    await Promise.all(saveChunks(sql, chunks));
    // An empty page means that the source was deleted, which the transaction that follows finds out.
    after = page.at(-1)?.seq ?? through;
  }
}

/** Makes the copy the fork's log, in the transaction that creates the fork. False if it was taken for abandoned. */
export async function finishFork(sql: Sql, copyId: string, sessionId: string): Promise<boolean> {
  const { count } = await run(sql, db.delete(unfinishedForks).where(eq(unfinishedForks.id, copyId)));
  if (count > 0) await run(sql, db.update(log).set({ sessionId }).where(eq(log.sessionId, copyId)));
  return count > 0;
}

const abandonedAfterMs = 3_600_000;

/** Deletes what was copied for forks that were refused, or whose coordinator died. */
export function deleteAbandonedForks(store: Store): Promise<void> {
  const isAbandoned = lt(unfinishedForks.startedAtMs, template`${nowMs} - ${abandonedAfterMs}`);
  return transaction(store, async (sql) => {
    const ids = (await run(sql, db.delete(unfinishedForks).where(isAbandoned).returning())).map(({ id }) => id);
    if (ids.length > 0) await run(sql, db.delete(log).where(anyOf(log.sessionId, ids)));
  });
}
