import { limits } from "@baton/protocol";
import { and, eq, gt, inArray, isNull, lte, ne, not, notExists, or, sql as template } from "drizzle-orm";
import { anyOf, db, nowMs, type Params, prepare, type Query, run, type Sql } from "../database/query.ts";
import { lockPacks, pipelined } from "../database/transaction.ts";
import { backupHolds, grants, looseFiles, packFiles, packs } from "../schema-files.ts";
import type { Store } from "../store.ts";
import { type Grant, mergeGrants, readGrantsOn } from "./grants.ts";

export type PackRow = Pick<typeof packs.$inferSelect, "id" | "owner" | "place" | "file" | "index" | "inline" | "keyId">;

const { graceMs } = limits.storage;
const { id, owner, place, file, index, inline, keyId, size, problem, createdAtMs, sweepAtMs } = packs;
/** The planner can compare an index with this, and not with the clock itself. */
const now = template<number>`(select ${nowMs})`;

/** On the hour, so that the small packs of one hour are swept together. */
export const firstSweepMs = template`(ceil(${nowMs} / ${graceMs}) + 1) * ${graceMs}`;

export const readPacks = prepare((p: Params<{ ids: string[] }>) =>
  db.select({ id, owner, place, file, index, inline, keyId }).from(packs).where(anyOf(id, p.ids)),
);

/** An owner's undamaged packs, but for the inline ones. */
export const listPacks = prepare((p: Params<{ owner: string; sinceMs: number }>) =>
  db
    .select({ id, createdAtMs })
    .from(packs)
    .where(and(eq(owner, p.owner), not(inline), gt(createdAtMs, p.sinceMs), isNull(problem))),
);

/** Comes before the file is written, so that a crash after that leaves nothing behind for good. */
export function announceFile(sql: Sql, pack: Pick<PackRow, "file" | "place">): Query {
  const removeAtMs = template`${nowMs} + ${graceMs}`;
  return run(sql, db.insert(looseFiles).values({ file: pack.file, place: pack.place, removeAtMs }));
}

/** Records a pack whose announced file has been written. It does nothing if the file may be about to be removed. */
export function adoptFile(sql: Sql, pack: PackRow, packBytes: number): Query {
  const isSafe = and(eq(looseFiles.file, pack.file), gt(looseFiles.removeAtMs, template`${nowMs} + ${graceMs / 2}`));
  const row = template`
    select ${pack.id}::text, ${pack.owner}::text, ${pack.place}::text, ${pack.file}::text, ${packBytes}::int,
      ${pack.index}::bytea, false, null, ${nowMs}, ${firstSweepMs}, ${pack.keyId}::text
    from adopted`;
  const adopted = db.delete(looseFiles).where(isSafe).returning({ file: looseFiles.file });
  return run(sql, template`with adopted as (${adopted.getSQL()}) ${db.insert(packs).select(row).getSQL()}`);
}

/** False if the pack is gone, which is no damage. */
export async function markDamaged(sql: Sql, packId: string, cause: string): Promise<boolean> {
  const retryAtMs = template`coalesce(${sweepAtMs}, ${nowMs} + ${graceMs})`;
  return (
    (await run(sql, db.update(packs).set({ problem: cause, sweepAtMs: retryAtMs }).where(eq(id, packId)))).count > 0
  );
}

export function setPackFile(
  sql: Sql,
  packId: string,
  to: Pick<typeof packs.$inferSelect, "place" | "file" | "problem">,
): Query {
  return run(sql, db.update(packs).set(to).where(eq(id, packId)));
}

export type SweepClaim = Pick<typeof packs.$inferSelect, "id" | "owner" | "size" | "problem" | "sweepAtMs">;

const claim = prepare(() => {
  const due = db
    .select({ id })
    .from(packs)
    .where(lte(sweepAtMs, now))
    .orderBy(sweepAtMs)
    .limit(limits.storage.packsPerSweep)
    .for("update", { skipLocked: true });
  return db
    .update(packs)
    .set({ sweepAtMs: template`round(${now}) + ${graceMs}` })
    .where(inArray(id, due))
    .returning({ id, owner, size, problem, sweepAtMs });
});

/** Packs that are due. They are put off rather than cleared, so that a coordinator that dies loses none. */
export function claimSweep(sql: Sql): Query<SweepClaim> {
  return claim(sql, {});
}

/** For a pack that stays as it is, unless it has lost a chunk since it was claimed. */
export function finishSweep(sql: Sql, claimed: SweepClaim): Query {
  const unchanged = and(eq(id, claimed.id), eq(sweepAtMs, claimed.sweepAtMs ?? 0));
  return run(sql, db.update(packs).set({ sweepAtMs: null }).where(unchanged));
}

export interface Replacement {
  oldIds: string[];
  /** Adds the pack that their chunks were copied to. */
  adopt(sql: Sql): Query[];
  targetIds: string[];
  /** What the old packs' grants become. Undefined if one names a chunk that has nowhere to go. */
  move(old: Grant[]): Grant[] | undefined;
}

/** Removes packs and moves their grants, or has them swept again. Resolves to the packs that are gone or damaged. */
export function replacePacks(
  store: Store,
  { oldIds, adopt, targetIds, move }: Replacement,
): Promise<{ gone: string[] }> {
  return pipelined(store, async ({ sql, begin, commit }) => {
    const sound = run(
      sql,
      db
        .select({ id })
        .from(packs)
        .where(and(anyOf(id, targetIds), isNull(problem))),
    );
    const old = readGrantsOn(sql, oldIds);
    await begin([lockPacks(sql), ...adopt(sql), sound, old]);
    const soundIds = new Set((await sound).map((pack) => pack.id));
    const unsound = targetIds.filter((target) => !soundIds.has(target));
    const moved = unsound.length === 0 ? move(await old) : undefined;
    const sweepNow = (ids: string[]): Query => run(sql, db.update(packs).set({ sweepAtMs: 0 }).where(anyOf(id, ids)));
    if (!moved) {
      await commit([sweepNow([...oldIds, ...soundIds])]);
      return { gone: unsound };
    }
    const removed = db.delete(packs).where(anyOf(id, oldIds)).returning({ file, place });
    const loosened = db.insert(looseFiles).select(template`select file, place, 0 from removed`);
    await commit([
      mergeGrants(sql, { json: JSON.stringify(moved) }),
      run(sql, db.delete(grants).where(anyOf(grants.packId, oldIds))),
      run(sql, template`with removed as (${removed.getSQL()}) ${loosened.getSQL()}`),
      // A session may have let go of a chunk while it was being copied.
      sweepNow(targetIds),
    ]);
    return { gone: oldIds };
  });
}

/** Has every pack rewritten that lies in another place, or is not encrypted with this key. */
export function requestRewrite(sql: Sql, to: Pick<PackRow, "place" | "keyId">): Query {
  const isMisplaced = and(not(inline), ne(place, to.place));
  const hasOtherKey = to.keyId ? template`${keyId} is distinct from ${to.keyId}` : undefined;
  return run(sql, db.update(packs).set({ sweepAtMs: 0 }).where(or(isMisplaced, hasOtherKey)));
}

export const readRemovable = prepare(() =>
  db
    .select({ file: looseFiles.file, place: looseFiles.place })
    .from(looseFiles)
    .where(
      and(
        lte(looseFiles.removeAtMs, now),
        notExists(db.select().from(backupHolds).where(gt(backupHolds.untilMs, now))),
      ),
    )
    .limit(limits.storage.packsPerSweep),
);

export function forgetFiles(sql: Sql, files: string[]): Query {
  return run(sql, db.delete(looseFiles).where(anyOf(looseFiles.file, files)));
}

export function postponeRemoval(sql: Sql, files: string[]): Query {
  const removeAtMs = template`${nowMs} + ${graceMs / 4}`;
  return run(sql, db.update(looseFiles).set({ removeAtMs }).where(anyOf(looseFiles.file, files)));
}

/** Takes or renews a hold. It lapses by itself, in case its backup is killed. */
export function holdFiles(sql: Sql, holdId: string): Query {
  const untilMs = template`${nowMs} + ${limits.storage.backupHoldMs}`;
  const upsert = db.insert(backupHolds).values({ id: holdId, untilMs });
  return run(sql, upsert.onConflictDoUpdate({ target: backupHolds.id, set: { untilMs } }));
}

export function releaseFiles(sql: Sql, holdId: string): Query {
  return run(
    sql,
    db.delete(backupHolds).where(template`${eq(backupHolds.id, holdId)} or ${lte(backupHolds.untilMs, now)}`),
  );
}

export interface Usage {
  packs: number;
  bytes: number;
  problems: string[];
}

export async function readUsage(sql: Sql): Promise<Usage> {
  const [usage] = await run(
    sql,
    template<Usage[]>`
      select count(*) as packs, coalesce(sum(${size}), 0)::float8 as bytes,
        coalesce((array_agg(${problem}) filter (where ${problem} is not null))[:20], '{}') as problems
      from ${packs}`,
  );
  return usage as Usage;
}

// The place `postgres`.

export function writePackFile(sql: Sql, name: string, bytes: Uint8Array): Query {
  return run(sql, db.insert(packFiles).values({ file: name, bytes }));
}

export const readPackFile = prepare((p: Params<{ file: string; start: number; length: number }>) =>
  db
    .select({ bytes: template<Uint8Array>`substr(${packFiles.bytes}, ${p.start}::int + 1, ${p.length})`.as("bytes") })
    .from(packFiles)
    .where(eq(packFiles.file, p.file)),
);

export function removePackFile(sql: Sql, name: string): Query {
  return run(sql, db.delete(packFiles).where(eq(packFiles.file, name)));
}
