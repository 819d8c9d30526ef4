import { type Event, InboxItem, type ListRequest } from "@baton/protocol";
import { and, eq, getTableColumns, gte, isNotNull, lt, ne, type SQL, sql as template } from "drizzle-orm";
import { type Actor, everyone } from "../session/access.ts";
import type { Loaded, SessionState } from "../session/state.ts";
import { anyOf, db, type Params, prepare, type Query, run, type Sql } from "./database/query.ts";
import { prepareInsert } from "./database/recordset.ts";
import { lockSearch } from "./database/transaction.ts";
import { readLog } from "./log.ts";
import { deletedSessions, inbox, log, purges, receipts, sessions } from "./schema.ts";
import { notifications } from "./schema-automation.ts";
import { searchCursors, searchWords, tracedTurns } from "./schema-followers.ts";
import { fromRow, type SessionRow, toRow } from "./session-row.ts";
import { keepUsage } from "./usage.ts";

type Ids = Params<{ ids: string[] }>;
type ItemRow = { sessionId: string; item: Uint8Array };

export function toLoaded(rows: readonly SessionRow[], itemRows: readonly ItemRow[]): Loaded[] {
  const loaded = new Map(rows.map((row) => [row.id, { session: fromRow(row), items: new Map<string, InboxItem>() }]));
  for (const { sessionId, item: bytes } of itemRows) {
    const item = InboxItem.decode(bytes);
    loaded.get(sessionId)?.items.set(item.id, item);
  }
  return [...loaded.values()];
}

/** The ids of the sessions, their parents and their active subagents, which change together. */
function family(ids: SQL<string[]>): SQL {
  const { id, parentId, state } = sessions;
  const parents = db
    .select({ parentId })
    .from(sessions)
    .where(and(anyOf(id, ids), isNotNull(parentId)));
  const children = db
    .select({ id })
    .from(sessions)
    .where(and(anyOf(parentId, ids), ne(state, "idle")));
  return template`${ids}::text[] || array(${parents} union all ${children})`;
}

/** Locks in one statement and in order, so that two transactions can't deadlock. */
function prepareLock(
  wanted: (ids: SQL<string[]>) => SQL<string[]>,
): (sql: Sql, ids: string[]) => [Query<SessionRow>, Query<ItemRow>] {
  const lockRows = prepare((p: Ids) =>
    db
      .select()
      .from(sessions)
      .where(anyOf(sessions.id, family(wanted(p.ids))))
      .orderBy(sessions.id)
      .for("update"),
  );
  const readItems = prepare((p: Ids) =>
    db
      .select({ sessionId: inbox.sessionId, item: inbox.item })
      .from(inbox)
      .where(anyOf(inbox.sessionId, family(wanted(p.ids)))),
  );
  return (sql, ids) => [lockRows(sql, { ids }), readItems(sql, { ids })];
}

const heldIds = db.select({ id: sessions.id }).from(sessions).where(isNotNull(sessions.holder));
const lockNamed = prepareLock((ids) => ids);
const lockNamedAndHeld = prepareLock((ids) => template<string[]>`(${ids}::text[] || array${heldIds})`);

export function lockSessions(sql: Sql, ids: string[], withHeld = false): [Query<SessionRow>, Query<ItemRow>] {
  return (withHeld ? lockNamedAndHeld : lockNamed)(sql, ids);
}

const ownItems = db.select({ item: inbox.item }).from(inbox).where(eq(inbox.sessionId, sessions.id));
export const withItems = { ...getTableColumns(sessions), items: template<Uint8Array[]>`array${ownItems}`.as("items") };

export function loadAll(rows: readonly (SessionRow & { items: Uint8Array[] })[]): Loaded[] {
  const items = rows.flatMap(({ id, items }) => items.map((item) => ({ sessionId: id, item })));
  return toLoaded(rows, items);
}

const readByIds = prepare((p: Ids) => db.select(withItems).from(sessions).where(anyOf(sessions.id, p.ids)));

export function readSessions(sql: Sql, ids: string[]): Promise<Loaded[]> {
  return readByIds(sql, { ids }).then(loadAll);
}

/** The sessions that take up a slot. */
export function readWorkingSessions(sql: Sql): Promise<Loaded[]> {
  const isWorking = and(isNotNull(sessions.holder), sessions.holdsSlot);
  return run(sql, db.select(withItems).from(sessions).where(isWorking)).then(loadAll);
}

/** Also locks them. */
export function readChildren(sql: Sql, parentId: string): Promise<Loaded[]> {
  const children = db.select(withItems).from(sessions).where(eq(sessions.parentId, parentId));
  return run(sql, children.orderBy(sessions.id).for("update")).then(loadAll);
}

/** `isListedFor` of `session/access.ts`, as a condition on `sessions` that needs no column outside `sessions_listed`. */
export function isListedFor(userId: string | SQL<string>): SQL {
  const shared = template`select id from ${sessions} s
    where s.shared_with is not null and s.shared_with && array[${userId}::text, ${everyone}::text]`;
  return template`(${sessions.owner} = ${userId} or ${sessions.id} in (${shared}))`;
}

/** An operator sees other users' sessions only by asking for them. */
export function isAskedFor({ owner, mine }: Pick<ListRequest, "owner" | "mine">, reader: Actor): SQL | undefined {
  if (mine) return eq(sessions.owner, reader.userId);
  return and(
    owner && reader.userRole === "operator" ? undefined : isListedFor(reader.userId),
    owner && owner !== everyone ? eq(sessions.owner, owner.toLowerCase()) : undefined,
  );
}

const readPrefixed = prepare((p: Params<{ prefix: string; limit: number; userId: string; all: boolean }>) => {
  const { id } = sessions;
  // A prefix is hexadecimal, so every id that has it sorts before the prefix with a "g" added.
  const hasPrefix = and(
    gte(id, p.prefix),
    lt(id, template`${p.prefix} || 'g'`),
    template`starts_with(${id}, ${p.prefix})`,
    template`(${p.all} or ${isListedFor(p.userId)})`,
  );
  return db.select({ id }).from(sessions).where(hasPrefix).orderBy(id).limit(template.placeholder("limit"));
});

export async function idsWithPrefix(sql: Sql, prefix: string, limit: number, actor: Actor): Promise<string[]> {
  const reader = { userId: actor.userId, all: actor.userRole === "operator" };
  return (await readPrefixed(sql, { prefix, limit, ...reader })).map((row) => row.id);
}

export const readOwner = prepare((p: Params<{ id: string }>) =>
  db.select({ owner: sessions.owner }).from(sessions).where(eq(sessions.id, p.id)),
);

const heads = prepare((p: Ids) => {
  const { id, head, version } = sessions;
  return db.select({ id, head, version }).from(sessions).where(anyOf(id, p.ids));
});

export function readHeads(sql: Sql, ids: string[]): Query<{ id: string; head: number; version: number }> {
  return heads(sql, { ids });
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

const upsertSessions = prepareInsert(sessions, [sessions.id]);

export function saveSessions(sql: Sql, changed: readonly SessionState[]): Query[] {
  return upsertSessions(sql, changed.map(toRow));
}

const deletedAmong = prepare((p: Ids) => db.select().from(deletedSessions).where(anyOf(deletedSessions.id, p.ids)));

export function readDeleted(sql: Sql, ids: string[]): Query<{ id: string }> {
  return deletedAmong(sql, { ids });
}

const insertDeleted = prepareInsert(deletedSessions);
const insertPurges = prepareInsert(purges);

/** Removes what is stored of the sessions, and asks each node that they ran on to remove its files. */
export function deleteSessions(sql: Sql, deleted: readonly SessionState[]): Query[] {
  if (deleted.length === 0) return [];
  const ids = deleted.map(({ id }) => id);
  const visits = deleted.flatMap(({ id, location }) => location.visited.map((nodeId) => ({ nodeId, sessionId: id })));
  return [
    keepUsage(sql, ids),
    lockSearch(sql),
    ...[log, inbox, receipts, notifications, tracedTurns, searchCursors, searchWords].map((table) =>
      run(sql, db.delete(table).where(anyOf(table.sessionId, ids))),
    ),
    run(sql, db.delete(sessions).where(anyOf(sessions.id, ids))),
    ...insertDeleted(
      sql,
      ids.map((id) => ({ id })),
    ),
    ...insertPurges(sql, visits),
  ];
}
