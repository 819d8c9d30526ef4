import type { Client } from "@baton/client";
import { type ListRequest, limits, type Session } from "@baton/protocol";

/** Pages through the registry. */
export async function findSessions(
  client: Client,
  filter: Partial<ListRequest>,
  most = Number.POSITIVE_INFINITY,
): Promise<{ sessions: Session[]; hasMore: boolean; indexing: boolean }> {
  const sessions: Session[] = [];
  let cursor = "";
  let indexing = false;
  do {
    const limit = Math.min(most - sessions.length, limits.maxListPage);
    const page = await client.api.sessions.list({ ...filter, limit, cursor });
    sessions.push(...page.sessions);
    cursor = page.nextCursor;
    indexing ||= page.indexing ?? false;
  } while (cursor && sessions.length < most);
  return { sessions, hasMore: cursor !== "", indexing };
}
