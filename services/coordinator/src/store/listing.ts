import type { ListRequest } from "@baton/protocol";
import { and, desc, eq, gt, isNotNull, isNull, or, type SQL, type SQLWrapper, sql as template } from "drizzle-orm";
import type { Actor } from "../session/access.ts";
import type { Loaded } from "../session/state.ts";
import { anyOf, db, listOf, run, type Sql } from "./database/query.ts";
import { sessions } from "./schema.ts";
import { foldCase } from "./session-row.ts";
import { isAskedFor, loadAll, withItems } from "./sessions.ts";

export interface ListPosition {
  pinned: boolean;
  updatedAtMs: number;
  id: string;
}

/** One page of one user's list. */
export interface Listing {
  request: ListRequest;
  reader: Actor;
  limit: number;
  after?: ListPosition;
}

const { id, pinned, updatedAtMs } = sessions;
/** Pinned first, then the most recently active. */
export const listOrder = [pinned, updatedAtMs, id].map((column) => desc(column));

/** All that a listing asks of a session but its search. */
export function isWanted({ request, reader, after }: Listing): SQL | undefined {
  const { folder, origin, node, state } = request;
  return and(
    isNull(sessions.parentId),
    isAskedFor(request, reader),
    folder === undefined ? undefined : eq(sessions.folder, folder),
    origin === undefined ? undefined : eq(sessions.origin, origin),
    state && eq(sessions.state, state),
    node ? and(isNotNull(sessions.holder), eq(sessions.node, node)) : undefined,
    after && template`(${pinned}, ${updatedAtMs}, ${id}) < (${after.pinned}, ${after.updatedAtMs}, ${after.id})`,
  );
}

export function hasInTitle(text: string): SQL {
  return gt(template`strpos(${sessions.searchTitle}, ${foldCase(text)})`, 0);
}

function readPage(sql: Sql, ids: SQLWrapper): Promise<Loaded[]> {
  const page = db
    .select(withItems)
    .from(sessions)
    .where(anyOf(id, template`array${ids}`));
  return run(sql, page.orderBy(...listOrder)).then(loadAll);
}

/** The page among these few sessions. `is true` keeps the planner from reading the whole list in order instead. */
export function listAmong(sql: Sql, listing: Listing, ids: string[] | SQL, condition?: SQL): Promise<Loaded[]> {
  return readPage(
    sql,
    template`(
      select found.id from unnest(${listOf(ids)}::text[]) among, lateral (
        select id, pinned, updated_at_ms from ${sessions}
        where id = among and (${and(isWanted(listing), condition)}) is true limit 1) found
      order by pinned desc, updated_at_ms desc, id desc limit ${listing.limit}::int)`,
  );
}

const busyIds = db
  .select({ id })
  .from(sessions)
  .where(or(isNotNull(sessions.holder), isNotNull(sessions.line)));

export function listSessions(sql: Sql, listing: Listing, condition?: SQL): Promise<Loaded[]> {
  const { state = "idle", node } = listing.request;
  // A session that is not idle has a holder or waits in a line, so finding those reads no idle ones.
  if (state !== "idle" || node) return listAmong(sql, listing, template`array${busyIds}`, condition);
  // Choosing the ids first lets most lists scan the index alone.
  const wanted = db
    .select({ id })
    .from(sessions)
    .where(and(isWanted(listing), condition));
  return readPage(sql, wanted.orderBy(...listOrder).limit(listing.limit));
}
