import { type Blob, type FileEntry, limits } from "@baton/protocol";
import type { SessionEdit } from "../session/edit.ts";
import { joinBytes, jsonOf } from "./parameters.ts";
import type { Query, Sql } from "./store.ts";

export function readTree(sql: Sql, sessionId: string, tree: string): Query<FileEntry> {
  return sql`
    select path, kind, mode, size, chunks, target from files where session_id = ${sessionId} and tree = ${tree}`;
}

function putBlobs(sql: Sql, blobs: readonly (Blob & { sessionId: string })[]): Query {
  const unique = [...new Map(blobs.map((blob) => [blob.sessionId + blob.hash, blob])).values()];
  const { joined, spans } = joinBytes(unique.map(({ bytes }) => bytes));
  const rows = unique.map(({ sessionId, hash }, index) => ({ session_id: sessionId, hash, ...spans[index] }));
  return sql`
    insert into blobs (session_id, hash, bytes)
    select session_id, hash, substr(${joined}::bytea, start, length)
    from json_to_recordset(${jsonOf(sql, rows)}) rows (session_id text, hash text, start int, length int)
    on conflict (session_id, hash) do update set unused = false`;
}

/** Stops where the reply would pass its limit, however many large blobs are asked for. */
export function getBlobs(sql: Sql, sessionId: string, hashes: string[]): Query<Blob> {
  return sql`
    select hash, bytes from (
      select hash, bytes, place, sum(octet_length(bytes)) over (order by place) as total
      from unnest(${hashes}::text[]) with ordinality wanted (hash, place),
        lateral (select bytes from blobs where session_id = ${sessionId} and hash = wanted.hash limit 1) found
    ) weighed where total <= ${limits.blobBatchBytes + limits.blobBytes} order by place`;
}

export async function findMissingBlob(sql: Sql, sessionId: string, hashes: string[]): Promise<string | undefined> {
  if (hashes.length === 0) return undefined;
  const [row] = await sql`
    select hash from unnest(${hashes}::text[]) wanted (hash)
    where (select true from blobs where session_id = ${sessionId} and hash = wanted.hash) is null limit 1`;
  return row?.hash;
}

function copyTree(sql: Sql, from: string, to: string, tree: string): Query[] {
  const copies = [
    sql`delete from files where session_id = ${to} and tree = ${tree}`,
    sql`
      insert into files select ${to}, ${tree}, path, kind, mode, size, chunks, target
      from files where session_id = ${from} and tree = 'current'`,
  ];
  if (from === to) return copies;
  const content = sql`
    insert into blobs (session_id, hash, bytes) select ${to}, hash, bytes from blobs
    where session_id = ${from} and hash = any(array(
      select unnest(chunks) from files where session_id = ${from} and tree = 'current'))
    on conflict do nothing`;
  return [...copies, content];
}

export function saveFiles(sql: Sql, edits: readonly SessionEdit[]): Query[] {
  const queries: Query[] = [];
  const blobs = edits.flatMap(({ session, effects }) =>
    effects.blobs.map((blob) => ({ ...blob, sessionId: session.id })),
  );
  if (blobs.length > 0) queries.push(putBlobs(sql, blobs));
  const changed: object[] = [];
  const flush = (): void => {
    if (changed.length === 0) return;
    queries.push(sql`
      insert into files select * from json_populate_recordset(null::files, ${jsonOf(sql, changed.splice(0))})
      on conflict (session_id, tree, path) do update set (kind, mode, size, chunks, target)
        = (excluded.kind, excluded.mode, excluded.size, excluded.chunks, excluded.target)`);
  };
  for (const { session, effects } of edits) {
    const { treeChanges, attachedHashes } = effects;
    for (const [index, { tree, changes }] of treeChanges.entries()) {
      // Different sessions share one statement; a second change of one session must follow its first.
      if (index > 0) flush();
      const rows = sql`session_id = ${session.id} and tree = ${tree}`;
      if (changes.replace) queries.push(sql`delete from files where ${rows}`);
      else if (changes.removed.length > 0) {
        queries.push(sql`delete from files where ${rows} and path = any(${changes.removed}::text[])`);
      }
      for (const entry of changes.changed) changed.push({ session_id: session.id, tree, ...entry });
    }
    if (attachedHashes.length > 0) {
      queries.push(sql`
        update blobs set attached = true where session_id = ${session.id} and hash = any(${attachedHashes}::text[])`);
    }
  }
  flush();
  for (const { session, effects } of edits) {
    for (const { from, tree } of effects.treeCopies) queries.push(...copyTree(sql, from, session.id, tree));
  }
  return queries;
}

export function readCollectable(sql: Sql, dueMs: number): Query<{ id: string }> {
  return sql`select id from sessions where collect_at_ms < ${dueMs} order by collect_at_ms limit 100`;
}

/** Deletes blobs that nothing named last time or now, marks those that nothing names now, and says if any is marked. */
export async function collectBlobs(sql: Sql, sessionId: string): Promise<boolean> {
  const [row] = await sql`
    with unnamed as (
      select hash from blobs where session_id = ${sessionId} and not attached
      except select unnest(chunks) from files where session_id = ${sessionId}
    ), deleted as (
      delete from blobs where session_id = ${sessionId} and unused and hash = any(array(select hash from unnamed))
    ), marked as (
      update blobs set unused = true
      where session_id = ${sessionId} and not unused and hash = any(array(select hash from unnamed)) returning hash
    )
    select exists (select from marked) as any_marked`;
  return row?.anyMarked;
}
