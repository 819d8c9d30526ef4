// The tables in which release 0.1.0 kept files: a row for each path, and one for each blob of each session.
import { type Blob, type FileEntry, limits } from "@baton/protocol";
import { and, eq, gt, sql as template } from "drizzle-orm";
import { anyOf, db, type Query, run, type Sql } from "../database/query.ts";
import { liftTimeouts, transaction } from "../database/transaction.ts";
import { oldBlobs, oldFiles } from "../schema-files.ts";
import type { Store } from "../store.ts";
import { type NewTree, saveCheckpoints } from "./trees.ts";

export async function readUnconverted(sql: Sql): Promise<string | undefined> {
  for (const table of [oldBlobs, oldFiles]) {
    const [row] = await run(
      sql,
      db.select({ sessionId: table.sessionId }).from(table).orderBy(table.sessionId).limit(1),
    );
    if (row) return row.sessionId;
  }
  return undefined;
}

export interface OldBlob {
  hash: string;
  attached: boolean;
  size: number;
}

export function listOldBlobs(sql: Sql, sessionId: string, after: string): Query<OldBlob> {
  const { hash, attached, bytes } = oldBlobs;
  const blobs = db.select({ hash, attached, size: template<number>`octet_length(${bytes})`.as("size") }).from(oldBlobs);
  const page = blobs.where(and(eq(oldBlobs.sessionId, sessionId), gt(hash, after))).orderBy(hash);
  return run(sql, page.limit(limits.blobBatchCount));
}

export function readOldBlobs(sql: Sql, sessionId: string, hashes: string[]): Query<Blob> {
  const { hash, bytes } = oldBlobs;
  const blobs = db.select({ hash, bytes }).from(oldBlobs);
  return run(sql, blobs.where(and(eq(oldBlobs.sessionId, sessionId), anyOf(hash, hashes))));
}

export async function listOldTrees(sql: Sql, sessionId: string): Promise<string[]> {
  const names = db.selectDistinct({ tree: oldFiles.tree }).from(oldFiles).where(eq(oldFiles.sessionId, sessionId));
  return (await run(sql, names)).map(({ tree }) => tree);
}

export function readOldTree(sql: Sql, sessionId: string, name: string): Query<FileEntry> {
  const { path, kind, mode, size, chunks, target, tree } = oldFiles;
  const entries = db.select({ path, kind, mode, size, chunks, target }).from(oldFiles);
  return run(sql, entries.where(and(eq(oldFiles.sessionId, sessionId), eq(tree, name))));
}

/** Swaps a session's old rows for its new trees, unless another coordinator has done so. */
export function finishConversion(store: Store, sessionId: string, rows: NewTree[]): Promise<void> {
  return transaction(store, async (sql) => {
    await liftTimeouts(sql);
    const { count } = await run(sql, db.delete(oldFiles).where(eq(oldFiles.sessionId, sessionId)));
    await run(sql, db.delete(oldBlobs).where(eq(oldBlobs.sessionId, sessionId)));
    if (count > 0) await sql.batch(saveCheckpoints(sql, rows));
  });
}

/** Deleting rows gives no space back to the disk. */
export function truncateOldFiles(sql: Sql): Query {
  return run(sql, template`truncate ${oldFiles}, ${oldBlobs}`);
}
