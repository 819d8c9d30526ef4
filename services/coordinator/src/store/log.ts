import {
  decodeEvents,
  type Event,
  type LogPage,
  limits,
  type UsageReport_Row,
  type UsageRequest,
} from "@baton/protocol";
import { type Chunk, spendingOf } from "../session/edit.ts";
import { joinBytes, jsonOf } from "./parameters.ts";
import type { Query, Sql } from "./store.ts";

/** Chunks as a relation `a`. */
function relationOf(sql: Sql, chunks: readonly (Chunk & Partial<FencedChunk>)[]): Query {
  const { joined, spans } = joinBytes(chunks.map(({ bytes }) => bytes));
  const rows = chunks.map(({ sessionId, records, holder, epoch, progress }, place) => {
    const { model, usage } = spendingOf(records);
    const { seq, atMs, node } = records.at(-1) as Event;
    return {
      place,
      holder,
      epoch,
      progress,
      node,
      model,
      head: seq - records.length,
      session_id: sessionId,
      last_seq: seq,
      at_ms: atMs,
      input_tokens: usage.inputTokens,
      output_tokens: usage.outputTokens,
      cache_read_tokens: usage.cacheReadTokens,
      cache_write_tokens: usage.cacheWriteTokens,
      cost_usd: usage.costUsd,
      ...spans[place],
    };
  });
  return sql`(
    select *, substr(${joined}::bytea, start, length) as records
    from json_to_recordset(${jsonOf(sql, rows)}) rows (
      place int, holder text, epoch int, progress bool, start int, length int, head int, session_id text, last_seq int,
      at_ms float8, node text, model text, input_tokens float8, output_tokens float8, cache_read_tokens float8,
      cache_write_tokens float8, cost_usd float8)
  ) a`;
}

function insertFrom(sql: Sql, relation: Query): Query {
  return sql`
    insert into log select session_id, last_seq, records, at_ms, node, model, input_tokens, output_tokens,
      cache_read_tokens, cache_write_tokens, cost_usd from ${relation}`;
}

/** For a transaction that holds the sessions' locks. */
export function saveChunks(sql: Sql, chunks: readonly Chunk[]): Query[] {
  return chunks.length === 0 ? [] : [insertFrom(sql, relationOf(sql, chunks))];
}

export interface FencedChunk extends Chunk {
  holder: string;
  epoch: number;
  /** It holds a finished call, so the count of fruitless recoveries starts again. */
  progress: boolean;
}

/**
 * Stores, in one statement, each chunk whose writer holds its session at that epoch and head, and returns the others'
 * places as false. A locked session is skipped rather than waited for, so this can't deadlock or stall the rest.
 */
export async function appendChunks(sql: Sql, chunks: readonly FencedChunk[]): Promise<boolean[]> {
  const stored = await sql<{ place: number }[]>`
    with accepted as (
      select a.* from ${relationOf(sql, chunks)}, lateral (
        select from sessions s
        where s.id = a.session_id and s.epoch = a.epoch and s.head = a.head
          and s.holder is not distinct from a.holder and s.node = a.node and s.holds_slot
        for no key update skip locked
      ) held
    ), advanced as (
      update sessions s set
        head = a.last_seq,
        recoveries = case when a.progress then 0 else s.recoveries end,
        input_tokens = s.input_tokens + a.input_tokens,
        output_tokens = s.output_tokens + a.output_tokens,
        cache_read_tokens = s.cache_read_tokens + a.cache_read_tokens,
        cache_write_tokens = s.cache_write_tokens + a.cache_write_tokens,
        cost_usd = s.cost_usd + a.cost_usd
      from accepted a where s.id = a.session_id returning a.*
    ), logged as (${insertFrom(sql, sql`advanced`)})
    select place from advanced`;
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

/** The appends that hold one page of the range, in order. They pass `limits.pageBytes` only if a single one does. */
export function readAppends(sql: Sql, sessionId: string, range: Range): Query<LogPage> {
  const { after, through = maxSeq, newest = false } = range;
  const order = newest ? sql`last_seq desc` : sql`last_seq`;
  return sql`
    select last_seq, records from (
      select last_seq, records, row_number() over page as place, sum(octet_length(records)) over page as bytes
      from log
      where session_id = ${sessionId} and last_seq > ${after} and last_seq <= coalesce(
        (select min(last_seq) from log where session_id = ${sessionId} and last_seq >= ${through}), ${through})
      window page as (order by ${order} rows unbounded preceding)
      order by ${order} limit ${maxPageRows}
    ) weighed where place = 1 or bytes <= ${limits.pageBytes} order by last_seq`;
}

export async function readLog(sql: Sql, sessionId: string, range: Range): Promise<Event[]> {
  const { after, through = maxSeq } = range;
  const rows = await readAppends(sql, sessionId, range);
  return rows.flatMap((row) => decodeEvents(row.records)).filter(({ seq }) => seq > after && seq <= through);
}

export async function readUsage(sql: Sql, { sinceMs, sessionId, timeZone }: UsageRequest): Promise<UsageReport_Row[]> {
  const rows = await sql`
    select to_char(to_timestamp(at_ms / 1000) at time zone ${timeZone || "UTC"}, 'YYYY-MM-DD') as day, model, node,
      sum(input_tokens) as input_tokens, sum(output_tokens) as output_tokens,
      sum(cache_read_tokens) as cache_read_tokens, sum(cache_write_tokens) as cache_write_tokens,
      case when count(cost_usd) = count(*) then sum(cost_usd) end as cost_usd
    from log where model is not null and at_ms >= ${sinceMs}
      ${sessionId ? sql`and session_id = any(array(select id from sessions where parent_id = ${sessionId}) || ${sessionId}::text)` : sql``}
    group by 1, 2, 3 order by 1, 2, 3`;
  return rows.map(({ day, model, node, inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd }) => {
    const usage = { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUsd: costUsd ?? undefined };
    return { day, model, node, usage };
  });
}
