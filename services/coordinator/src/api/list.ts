import { type ListRequest, limits, packBySize, type Session, type SessionPage } from "@baton/protocol";
import { withCurrentCalls } from "../monitoring/current-calls.ts";
import type { Indexer } from "../search/indexer.ts";
import { search } from "../search/search.ts";
import type { Actor } from "../session/access.ts";
import { checkName, invalid } from "../session/checks.ts";
import { viewOf } from "../session/state.ts";
import { type ListPosition, listSessions } from "../store/listing.ts";
import type { Store } from "../store/store.ts";

export interface ListParts {
  store: Store;
  indexer: Indexer;
}

function cursorAfter({ pinned, updatedAtMs, id }: Session): string {
  return `${Number(pinned)}_${updatedAtMs}_${id}`;
}

function positionOf(cursor: string): ListPosition | undefined {
  if (!cursor) return undefined;
  const [, pinned, updatedAtMs, id] = /^([01])_(\d+(?:\.\d+)?)_(\w+)$/.exec(cursor) ?? [];
  if (!id) throw invalid("That cursor is not one that a page gave.");
  return { pinned: pinned === "1", updatedAtMs: Number(updatedAtMs), id };
}

/** Long queues can make a page of few sessions large. */
const roughSize = ({ queue }: Session): number => queue.reduce((sum, { text }) => sum + text.length * 3, 1500);

export async function list(
  { store: { sql }, indexer }: ListParts,
  request: ListRequest,
  reader: Actor,
): Promise<SessionPage> {
  checkName("A search", request.search + request.owner + request.node + (request.folder ?? ""));
  const limit = Math.min(request.limit || 100, limits.maxListPage);
  const listing = { request, reader, limit: limit + 1, after: positionOf(request.cursor) };
  const isSearch = request.search.trim() !== "";
  const indexing = (isSearch && !(await indexer.catchUp())) || undefined;
  const found = isSearch ? await search(sql, listing) : (await listSessions(sql, listing)).map(viewOf);
  const [sessions = []] = packBySize(found.slice(0, limit), roughSize, 2 * limits.pageBytes);
  const last = sessions.at(-1);
  const nextCursor = last && sessions.length < found.length ? cursorAfter(last) : "";
  return { sessions: await withCurrentCalls(sql, sessions), nextCursor, indexing };
}
