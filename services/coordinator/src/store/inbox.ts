import { encode, InboxItem, Receipt } from "@baton/protocol";
import { and, eq, sql as template } from "drizzle-orm";
import type { SessionEdit } from "../session/edit.ts";
import { anyOf, db, type Params, prepare, type Query, type Sql } from "./database/query.ts";
import { hexOf, type JsonRow, prepareInsert, recordset } from "./database/recordset.ts";
import { inbox, receipts } from "./schema.ts";

const upsertItems = prepareInsert(inbox, [inbox.sessionId, inbox.id]);

const deleteItems = prepare((p: Params<{ sessionIds: string[]; json: string }>) => {
  const { relation } = recordset(p.json, { sessionId: inbox.sessionId, id: inbox.id });
  const isListed = template`(${inbox.sessionId}, ${inbox.id}) in (select * from ${relation})`;
  // Without the sessions' ids, a plan made while the table was small would read all of it.
  return db.delete(inbox).where(and(anyOf(inbox.sessionId, p.sessionIds), isListed));
});

export function saveInboxes(sql: Sql, edits: readonly SessionEdit[]): Query[] {
  const put: JsonRow<typeof inbox>[] = [];
  const gone: { sessionId: string; id: string }[] = [];
  for (const { session, items, before } of edits) {
    const sessionId = session.id;
    for (const [id, item] of items) {
      if (before?.items.get(id) !== item) put.push({ sessionId, id, item: hexOf(encode(InboxItem, item)) });
    }
    for (const id of before?.items.keys() ?? []) if (!items.has(id)) gone.push({ sessionId, id });
  }
  const queries = upsertItems(sql, put);
  if (gone.length === 0) return queries;
  return [...queries, deleteItems(sql, { sessionIds: gone.map((row) => row.sessionId), json: JSON.stringify(gone) })];
}

const findReceipts = prepare((p: Params<{ json: string }>) => {
  const { sessionId, key, receipt } = receipts;
  const { relation, given } = recordset(p.json, { id: sessionId, key });
  // The limit keeps this a lookup for each key, whatever the planner believes of the table's size.
  const one = db
    .select({ key, receipt })
    .from(receipts)
    .where(and(eq(sessionId, given.id), eq(key, given.key)))
    .limit(1);
  return template<{ key: string; receipt: Uint8Array }[]>`select found.* from ${relation}, lateral ${one} found`;
});

export function readReceipts(
  sql: Sql,
  wanted: readonly { id: string; key: string }[],
): Query<{ key: string; receipt: Uint8Array }> {
  return findReceipts(sql, { json: JSON.stringify(wanted) });
}

const insertReceipts = prepareInsert(receipts);

export function saveReceipts(sql: Sql, edits: readonly SessionEdit[]): Query[] {
  const rows = edits.flatMap(({ session, effects }) =>
    effects.receipts.map(({ key, receipt }) => ({
      sessionId: session.id,
      key,
      receipt: hexOf(encode(Receipt, receipt)),
    })),
  );
  return insertReceipts(sql, rows);
}
