// Whoever adds or trims grants shares the lock on packs, and whoever removes a pack takes it alone. So no grant is
// ever left pointing at a pack that is gone.
import { limits } from "@baton/protocol";
import { and, eq, isNull, lt, type SQL, sql as template } from "drizzle-orm";
import { anyOf, db, excluded, nowMs, type Params, prepare, type Query, run, type Sql } from "../database/query.ts";
import { recordset } from "../database/recordset.ts";
import { pipelined, sharePacks } from "../database/transaction.ts";
import { grants, packs } from "../schema-files.ts";
import type { Store } from "../store.ts";
import { requestCollection } from "./collections.ts";

export type Grant = typeof grants.$inferSelect;
/** Some chunks of a pack. */
export type Selection = Pick<Grant, "packId" | "chunks">;

const { sessionId, packId, chunks, attached, usedAtMs } = grants;

export const readGrants = prepare((p: Params<{ sessionId: string }>) =>
  db.select().from(grants).where(eq(sessionId, p.sessionId)),
);

export function readGrantsOn(sql: Sql, packIds: string[], session?: string): Query<Grant> {
  const ofSession = session === undefined ? undefined : eq(sessionId, session);
  return run(
    sql,
    db
      .select()
      .from(grants)
      .where(and(anyOf(packId, packIds), ofSession)),
  );
}

/** Inserts the rows that `select` gives, or adds them to those that are there. */
export function addingGrants(select: SQL): SQL {
  const set = {
    chunks: template`${chunks} | ${excluded(chunks)}`,
    attached: template`${attached} | ${excluded(attached)}`,
    usedAtMs: template`greatest(${usedAtMs}, ${excluded(usedAtMs)})`,
  };
  return db
    .insert(grants)
    .select(select)
    .onConflictDoUpdate({ target: [sessionId, packId], set })
    .getSQL();
}

/** In the order of the packs' ids, so that two writers can't deadlock. */
const toJson = (rows: readonly Selection[]): string =>
  JSON.stringify(rows.toSorted((a, b) => (a.packId < b.packId ? -1 : 1)));

const addToSession = prepare((p: Params<{ sessionId: string; owner: string; json: string }>) => {
  const { relation, given } = recordset(p.json, { packId, chunks });
  const isSound = db
    .select({ id: packs.id })
    .from(packs)
    .where(and(eq(packs.id, given.packId), eq(packs.owner, p.owner), isNull(packs.problem)));
  const rows = template`
    select ${p.sessionId}::text, ${given.packId}, ${given.chunks}, ${given.chunks} # ${given.chunks}, ${nowMs}
    from ${relation} where exists ${isSound}`;
  return template<{ packId: string }[]>`${addingGrants(rows)} returning pack_id`;
});

/** Gives a session chunks, after the statements of `first`. Resolves to the packs that are the owner's and undamaged. */
export async function addGrants(
  store: Store,
  { sessionId: session, owner }: { sessionId: string; owner: string },
  selections: readonly Selection[],
  first: (sql: Sql) => Query[] = (): Query[] => [],
): Promise<Set<string>> {
  return pipelined(store, async ({ sql, begin, commit }) => {
    const results = await begin([
      sharePacks(sql),
      ...first(sql),
      addToSession(sql, { sessionId: session, owner, json: toJson(selections) }),
    ]);
    await commit([requestCollection(sql, { sessionIds: [session], delayMs: limits.storage.graceMs })]);
    return new Set((results.at(-1) as unknown as Selection[]).map((row) => row.packId));
  });
}

const renew = prepare((p: Params<{ sessionId: string; json: string; attach: boolean }>) => {
  const { relation, given } = recordset(p.json, { packId, chunks });
  const holdsAll = template`${chunks} & ${given.chunks} = ${given.chunks}`;
  return db
    .update(grants)
    .set({
      usedAtMs: nowMs,
      attached: template`case when ${p.attach} then ${attached} | ${given.chunks} else ${attached} end`,
    })
    .from(relation)
    .where(and(eq(sessionId, p.sessionId), eq(packId, given.packId), holdsAll));
});

/** Keeps chunks from collection for a while, or for good if they are attached. False if the session lacks any. */
export function renewGrants(
  store: Store,
  session: string,
  selections: readonly Selection[],
  attach: boolean,
): Promise<boolean> {
  return pipelined(store, async ({ sql, begin, commit }) => {
    const [, { count }] = await begin([
      sharePacks(sql),
      renew(sql, { sessionId: session, json: toJson(selections), attach }),
    ]);
    await commit([]);
    return count === selections.length;
  });
}

export const mergeGrants = prepare((p: Params<{ json: string }>) =>
  addingGrants(
    template`select * from ${recordset(p.json, { sessionId, packId, chunks, attached, usedAtMs }).relation}`,
  ),
);

/** Gives a new session what another has. Its first collection takes away whatever its own trees don't name. */
export function copyGrants(sql: Sql, from: string, to: string, withAttachments: boolean): Query {
  const kept = withAttachments ? attached : template`${attached} # ${attached}`;
  const rows = template`select ${to}::text, ${packId}, ${chunks}, ${kept}, 0 from ${grants} where ${eq(sessionId, from)}`;
  return run(sql, addingGrants(rows));
}

function sweepNow(sql: Sql, packIds: string[]): Query {
  return run(sql, db.update(packs).set({ sweepAtMs: 0 }).where(anyOf(packs.id, packIds)));
}

const trim = prepare((p: Params<{ sessionId: string; json: string; unusedSinceMs: number }>) => {
  const { relation, given } = recordset(p.json, { packId, chunks });
  return db
    .update(grants)
    .set({ chunks: template`${chunks} & (${given.chunks} | ${attached})` })
    .from(relation)
    .where(and(eq(sessionId, p.sessionId), eq(packId, given.packId), lt(usedAtMs, p.unusedSinceMs)));
});

/** Leaves a session only these chunks of these packs. False if a grant was used or moved meanwhile, and so was spared. */
export function trimGrants(
  store: Store,
  session: string,
  kept: readonly Selection[],
  unusedSinceMs: number,
): Promise<boolean> {
  const packIds = kept.map((selection) => selection.packId);
  const isEmpty = and(eq(sessionId, session), template`position(B'1' in ${chunks}) = 0`);
  return pipelined(store, async ({ sql, begin, commit }) => {
    const [, { count }] = await begin([
      sharePacks(sql),
      trim(sql, { sessionId: session, json: toJson(kept), unusedSinceMs }),
    ]);
    await commit([run(sql, db.delete(grants).where(isEmpty)), sweepNow(sql, packIds)]);
    return count === kept.length;
  });
}

export function deleteGrants(store: Store, session: string): Promise<void> {
  return pipelined(store, async ({ sql, begin, commit }) => {
    const [, rows] = await begin([
      sharePacks(sql),
      run(sql, db.delete(grants).where(eq(sessionId, session)).returning({ packId })),
    ]);
    await commit([
      sweepNow(
        sql,
        rows.map((row) => row.packId),
      ),
    ]);
  });
}
