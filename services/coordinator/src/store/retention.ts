import type { Query, Sql } from "./store.ts";

/** One page of sessions that were last active before `beforeMs`. With `withFiles`, only those that have a checkpoint. */
export function readInactive(
  sql: Sql,
  beforeMs: number,
  withFiles: boolean,
  after: { id: string; updatedAtMs: number },
): Query<typeof after> {
  return sql`
    select id, updated_at_ms from sessions s
    where parent_id is null and not pinned and updated_at_ms < ${beforeMs}
      and (updated_at_ms, id) > (${after.updatedAtMs}, ${after.id})
      ${withFiles ? sql`and exists (select from files where session_id = s.id)` : sql``}
    order by updated_at_ms, id limit 100`;
}

/** Whether the session's files are neither those that it began with nor those that some directory last pulled. */
export async function hasUnpulledFiles(sql: Sql, sessionId: string): Promise<boolean> {
  const [row] = await sql`
    with trees as (
      select tree, count(*) as size, sum(hashtextextended((path, kind, mode, chunks, target)::text, 0)) as digest
      from files where session_id = ${sessionId} group by tree
    )
    select exists (
      select from trees now where tree = 'current' and not exists (
        select from trees where tree <> 'current' and (size, digest) = (now.size, now.digest))
    ) as unpulled`;
  return row?.unpulled;
}

/** Attachments and images stay: they belong to the conversation. */
export async function deleteCheckpoint(sql: Sql, sessionId: string): Promise<void> {
  await sql.batch([
    sql`delete from files where session_id = ${sessionId}`,
    sql`delete from blobs where session_id = ${sessionId} and not attached`,
  ]);
}
