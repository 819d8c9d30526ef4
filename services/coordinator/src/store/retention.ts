import { and, eq, exists, isNull, lt, ne, not, sql as template } from "drizzle-orm";
import { db, type Query, run, type Sql } from "./database/query.ts";
import { readRoots } from "./files/trees.ts";
import { sessions } from "./schema.ts";
import { trees } from "./schema-files.ts";

/** One page of sessions that were last active before `beforeMs`. With `withFiles`, only those that have a checkpoint. */
export function readInactive(
  sql: Sql,
  beforeMs: number,
  withFiles: boolean,
  after: { id: string; updatedAtMs: number },
): Query<typeof after> {
  const { id, updatedAtMs, parentId, pinned } = sessions;
  const stored = db
    .select({ root: trees.root })
    .from(trees)
    .where(and(eq(trees.sessionId, id), ne(trees.root, "")));
  const isInactive = and(
    isNull(parentId),
    not(pinned),
    lt(updatedAtMs, beforeMs),
    template`(${updatedAtMs}, ${id}) > (${after.updatedAtMs}, ${after.id})`,
    withFiles ? exists(stored) : undefined,
  );
  return run(sql, db.select({ id, updatedAtMs }).from(sessions).where(isInactive).orderBy(updatedAtMs, id).limit(100));
}

/** Whether the session's files are neither those that it began with nor those that some directory last pulled. */
export async function hasUnpulledFiles(sql: Sql, sessionId: string): Promise<boolean> {
  const roots = await readRoots(sql, sessionId);
  const current = roots.find(({ name }) => name === "current")?.root;
  return Boolean(current) && !roots.some(({ name, root }) => name !== "current" && root === current);
}
