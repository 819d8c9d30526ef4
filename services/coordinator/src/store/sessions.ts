import { type Event, encode, InboxItem, type ListRequest, Receipt } from "@baton/protocol";
import { getTableColumns } from "drizzle-orm";
import postgres from "postgres";
import type { SessionEdit } from "../session/edit.ts";
import type { Loaded, SessionState } from "../session/state.ts";
import { readLog } from "./log.ts";
import { hexOf, jsonOf } from "./parameters.ts";
import { sessions } from "./schema.ts";
import { foldCase, fromRow, type SessionRow as Row, toRow } from "./session-row.ts";
import type { Query, Sql } from "./store.ts";

type ItemRow = { sessionId: string; item: Uint8Array };

export function toLoaded(rows: readonly Row[], itemRows: readonly ItemRow[]): Loaded[] {
  const loaded = new Map(rows.map((row) => [row.id, { session: fromRow(row), items: new Map<string, InboxItem>() }]));
  for (const { sessionId, item: bytes } of itemRows) {
    const item = InboxItem.decode(bytes);
    loaded.get(sessionId)?.items.set(item.id, item);
  }
  return [...loaded.values()];
}

/** The sessions, their parents and their active subagents, which change together. */
function family(sql: Sql, ids: string[]): Query {
  return sql`${ids}::text[] || array(
    select parent_id from sessions where id = any(${ids}::text[]) and parent_id is not null
    union all
    select id from sessions where parent_id = any(${ids}::text[]) and state <> 'idle')`;
}

/** Locks in one statement and in order, so that two transactions can't deadlock. */
export function lockSessions(sql: Sql, ids: string[]): [Query<Row>, Query<ItemRow>] {
  return [
    sql`select * from sessions where id = any(${family(sql, ids)}) order by id for update`,
    sql`select session_id, item from inbox where session_id = any(${family(sql, ids)})`,
  ];
}

async function withItems(sql: Sql, source: Query): Promise<Loaded[]> {
  const rows = await sql<(Row & { items: Uint8Array[] })[]>`
    select s.*, array(select item from inbox where session_id = s.id) as items from ${source}`;
  return rows.flatMap((row) =>
    toLoaded(
      [row],
      row.items.map((item) => ({ sessionId: row.id, item })),
    ),
  );
}

export function readSessions(sql: Sql, ids: string[]): Promise<Loaded[]> {
  return withItems(sql, sql`sessions s where id = any(${ids}::text[])`);
}

export interface ListPosition {
  pinned: boolean;
  updatedAtMs: number;
  id: string;
}

export function listSessions(sql: Sql, request: ListRequest, limit: number, after?: ListPosition): Promise<Loaded[]> {
  const { search, folder, origin, node } = request;
  const none = sql``;
  return withItems(
    sql,
    sql`(
      select id from sessions where parent_id is null
        ${search ? sql`and strpos(search_title, ${foldCase(search)}) > 0` : none}
        ${folder === undefined ? none : sql`and folder = ${folder}`}
        ${origin === undefined ? none : sql`and origin = ${origin}`}
        ${node ? sql`and holder is not null and node = ${node}` : none}
        ${after ? sql`and (pinned, updated_at_ms, id) < (${after.pinned}, ${after.updatedAtMs}, ${after.id})` : none}
      order by pinned desc, updated_at_ms desc, id desc limit ${limit}
    ) page join sessions s using (id) order by pinned desc, updated_at_ms desc, id desc`,
  );
}

/** `prefix` is hexadecimal, so every id that has it sorts before `prefix` + "g". */
export async function idsWithPrefix(sql: Sql, prefix: string, limit: number): Promise<string[]> {
  const rows = await sql`
    select id from sessions where id >= ${prefix} and id < ${`${prefix}g`} and starts_with(id, ${prefix})
    order by id limit ${limit}`;
  return rows.map((row) => row.id);
}

export function readHeads(sql: Sql, ids: string[]): Query<{ id: string; head: number; version: number }> {
  return sql`select id, head, version from sessions where id = any(${ids}::text[])`;
}

/** The stored records of the session's open or last turn. */
export async function readLastTurn(sql: Sql, { id, log, turn }: SessionState): Promise<Event[]> {
  const pages: Event[][] = [];
  for (let through = log.head; through > 0; ) {
    const page = await readLog(sql, id, { after: 0, through, newest: true });
    pages.unshift(page);
    through = page[0]?.turn === turn.number ? page[0].seq - 1 : 0;
  }
  return pages.flat().filter((record) => record.turn === turn.number);
}

const columnNames = new Map(Object.keys(getTableColumns(sessions)).map((field) => [field, postgres.fromCamel(field)]));

function toColumns(session: SessionState): object {
  return Object.fromEntries(Object.entries(toRow(session)).map(([field, value]) => [columnNames.get(field), value]));
}

export function saveSessions(sql: Sql, changed: readonly SessionState[]): Query[] {
  if (changed.length === 0) return [];
  return [
    sql`
      insert into sessions select * from json_populate_recordset(null::sessions, ${jsonOf(sql, changed.map(toColumns))})
      on conflict (id) do update set
        (search_title, folder, pinned, origin, state, node, holder, holds_slot, epoch, head, recoveries, control_version,
         line, waiting_since_ms, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd,
         updated_at_ms, collect_at_ms, version, detail)
        = (excluded.search_title, excluded.folder, excluded.pinned, excluded.origin, excluded.state, excluded.node,
           excluded.holder, excluded.holds_slot, excluded.epoch, excluded.head, excluded.recoveries,
           excluded.control_version, excluded.line, excluded.waiting_since_ms, excluded.input_tokens,
           excluded.output_tokens, excluded.cache_read_tokens, excluded.cache_write_tokens, excluded.cost_usd,
           excluded.updated_at_ms, excluded.collect_at_ms, excluded.version, excluded.detail)`,
  ];
}

export function saveInboxes(sql: Sql, edits: readonly SessionEdit[]): Query[] {
  const put: object[] = [];
  const gone: object[] = [];
  for (const { session, items, before } of edits) {
    for (const [id, item] of items) {
      if (before?.items.get(id) === item) continue;
      put.push({ session_id: session.id, id, item: hexOf(encode(InboxItem, item)) });
    }
    for (const id of before?.items.keys() ?? []) if (!items.has(id)) gone.push({ session_id: session.id, id });
  }
  const queries: Query[] = [];
  if (put.length > 0) {
    queries.push(sql`
      insert into inbox select * from json_populate_recordset(null::inbox, ${jsonOf(sql, put)})
      on conflict (session_id, id) do update set item = excluded.item`);
  }
  if (gone.length > 0) {
    queries.push(sql`
      delete from inbox using json_populate_recordset(null::inbox, ${jsonOf(sql, gone)}) gone
      where (inbox.session_id, inbox.id) = (gone.session_id, gone.id)`);
  }
  return queries;
}

export function readReceipts(
  sql: Sql,
  wanted: readonly { id: string; key: string }[],
): Query<{ key: string; receipt: Uint8Array }> {
  return sql`
    select found.* from json_to_recordset(${jsonOf(sql, wanted)}) wanted (id text, key text),
      lateral (select key, receipt from receipts where session_id = wanted.id and key = wanted.key limit 1) found`;
}

export function saveReceipts(sql: Sql, edits: readonly SessionEdit[]): Query[] {
  const rows = edits.flatMap(({ session, effects }) =>
    effects.receipts.map(({ key, receipt }) => ({
      session_id: session.id,
      key,
      receipt: hexOf(encode(Receipt, receipt)),
    })),
  );
  if (rows.length === 0) return [];
  return [sql`insert into receipts select * from json_populate_recordset(null::receipts, ${jsonOf(sql, rows)})`];
}

export function readDeleted(sql: Sql, ids: string[]): Query<{ id: string }> {
  return sql`select id from deleted_sessions where id = any(${ids}::text[])`;
}

export function readChildren(sql: Sql, parentId: string): Promise<Loaded[]> {
  return withItems(sql, sql`sessions s where parent_id = ${parentId} order by id for update`);
}

/** Removes all that is stored of the sessions, and leaves word for each node that they ran on. */
export function deleteSessions(sql: Sql, deleted: readonly SessionState[]): Query[] {
  if (deleted.length === 0) return [];
  const ids = deleted.map(({ id }) => id);
  const purges = deleted.flatMap(({ id, location }) =>
    location.visited.map((nodeId) => ({ node_id: nodeId, session_id: id })),
  );
  return [
    ...["log", "inbox", "receipts", "files", "blobs"].map(
      (table) => sql`delete from ${sql(table)} where session_id = any(${ids}::text[])`,
    ),
    sql`delete from sessions where id = any(${ids}::text[])`,
    sql`insert into deleted_sessions select unnest(${ids}::text[])`,
    sql`insert into purges select * from json_populate_recordset(null::purges, ${jsonOf(sql, purges)})`,
  ];
}

export function readRules(sql: Sql): Query<{ rule: string }> {
  return sql`select rule from rules order by rule`;
}

export function saveRules(sql: Sql, rules: string[]): Query[] {
  return [sql`delete from rules`, sql`insert into rules select unnest(${rules}::text[])`];
}
