// Frees the space of chunks that no session has. A pack is rewritten if it holds one, if it repeats another pack's
// chunk, or if it is inline, damaged, in the wrong place or under an earlier key.
import { limits, packBySize } from "@baton/protocol";
import { type Grant, readGrantsOn } from "../store/files/grants.ts";
import {
  adoptFile,
  claimSweep,
  finishSweep,
  forgetFiles,
  postponeRemoval,
  readRemovable,
  replacePacks,
  type SweepClaim,
} from "../store/files/packs.ts";
import type { Query, Store } from "../store/store.ts";
import { bitsAt, type Located, type Pack } from "./catalog.ts";
import type { Packs } from "./packs.ts";
import type { Places } from "./places/places.ts";

interface Parts {
  store: Store;
  places: Places;
  packs: Packs;
}

function chunksOf(pack: Pack, bits: string): Located[] {
  const positions = [...pack.index.keys.keys()].filter((position) => bits[position] === "1");
  return positions.map((position) => ({ hash: pack.index.hashAt(position), pack, position }));
}

function liveChunks(pack: Pack, grants: readonly Grant[]): Located[] {
  const live = Array<string>(pack.index.count).fill("0");
  for (const { packId, chunks } of grants) {
    if (packId === pack.id)
      for (let at = chunks.indexOf("1"); at >= 0; at = chunks.indexOf("1", at + 1)) live[at] = "1";
  }
  return chunksOf(pack, live.join(""));
}

/** The same grants on the packs that their chunks go to. */
function moveGrants(
  old: readonly Grant[],
  sources: ReadonlyMap<string, Pack>,
  targets: ReadonlyMap<string, Located>,
): Grant[] | undefined {
  type Moved = { sessionId: string; pack: Pack; chunks: number[]; attached: number[]; usedAtMs: number };
  const moved = new Map<string, Moved>();
  for (const { sessionId, packId, chunks, attached, usedAtMs } of old) {
    for (const { hash, position } of chunksOf(sources.get(packId) as Pack, chunks)) {
      const target = targets.get(hash);
      if (!target) return undefined;
      const key = sessionId + target.pack.id;
      const grant = moved.get(key) ?? { sessionId, pack: target.pack, chunks: [], attached: [], usedAtMs };
      moved.set(key, grant);
      grant.chunks.push(target.position);
      if (attached[position] === "1") grant.attached.push(target.position);
      grant.usedAtMs = Math.max(grant.usedAtMs, usedAtMs);
    }
  }
  return [...moved.values()].map(({ pack: { id, index }, chunks, attached, ...rest }) => {
    return { ...rest, packId: id, chunks: bitsAt(index.count, chunks), attached: bitsAt(index.count, attached) };
  });
}

async function rewrite({ store, packs }: Parts, owner: string, old: Map<string, Pack>, live: Located[]): Promise<void> {
  const oldIds = [...old.keys()];
  const chunks = new Map(live.map((chunk) => [chunk.hash, chunk]));
  const targets = await packs.catalog.find(owner, chunks.keys(), new Set(oldIds));
  const records = await packs.read([...chunks.values()].filter(({ hash }) => !targets.has(hash)));
  const written = records.length > 0 ? await packs.write(owner, records) : undefined;
  if (written)
    for (const [position, { hash }] of records.entries()) targets.set(hash, { hash, pack: written, position });
  const targetPacks = new Map([...targets.values()].map(({ pack }) => [pack.id, pack]));
  const { gone } = await replacePacks(store, {
    oldIds,
    targetIds: [...targetPacks.keys()],
    adopt: (sql): Query[] =>
      written ? [adoptFile(sql, { ...written, index: written.index.bytes }, written.index.packBytes)] : [],
    move: (grants) => moveGrants(grants, old, targets),
  });
  for (const id of gone) packs.catalog.forget({ id, owner });
}

/** The packs are of one owner, and few enough to fit in memory. */
async function sweep(parts: Parts, claims: SweepClaim[]): Promise<void> {
  const { store, places, packs } = parts;
  const { owner } = claims[0] as SweepClaim;
  const ids = claims.map(({ id }) => id);
  const grants = await readGrantsOn(store.sql, ids);
  const condemned = new Map<string, Pack>();
  const live: Located[] = [];
  for await (const pack of packs.catalog.packs(ids)) {
    const claim = claims.find(({ id }) => id === pack.id) as SweepClaim;
    const chunks = liveChunks(pack, grants);
    const isCurrent = pack.place === places.current.name && (store.keys.currentId ?? pack.keyId) === pack.keyId;
    const isTidy = isCurrent && !pack.inline && !claim.problem && chunks.length === pack.index.count;
    const hashes = chunks.map(({ hash }) => hash);
    if (isTidy && (await packs.catalog.find(owner, hashes, new Set([pack.id, ...condemned.keys()]))).size === 0) {
      await finishSweep(store.sql, claim);
    } else {
      condemned.set(pack.id, pack);
      live.push(...chunks);
    }
  }
  if (condemned.size > 0) await rewrite(parts, owner, condemned, live);
}

async function removeLooseFiles({ store: { sql }, places }: Parts, onError: (error: unknown) => void): Promise<void> {
  for (let loose = await readRemovable(sql, {}); loose.length > 0; loose = await readRemovable(sql, {})) {
    const removed: string[] = [];
    const failed: string[] = [];
    for (const { file, place } of loose) {
      try {
        await places.named(place).remove(file);
        removed.push(file);
      } catch (error) {
        if (failed.push(file) === 1) onError(error);
      }
    }
    await sql.batch([forgetFiles(sql, removed), postponeRemoval(sql, failed)]);
  }
}

/** Sweeps every pack that is due. One that can't be read stays as it is, and is tried again later. */
export async function sweepDue(parts: Parts, onError: (error: unknown) => void): Promise<void> {
  const { sql } = parts.store;
  for (let claims = await claimSweep(sql); claims.length > 0; claims = await claimSweep(sql)) {
    // The packs may be due because another coordinator has just rotated the keys.
    await parts.store.keys.refresh();
    for (const owner of new Set(claims.map((claim) => claim.owner))) {
      // A damaged pack goes by itself, so that it holds up no other.
      const weightOf = ({ size, problem }: SweepClaim): number => (problem ? 2 * limits.packBytes : size);
      const owned = claims.filter((claim) => claim.owner === owner);
      for (const group of packBySize(owned, weightOf, limits.packBytes)) await sweep(parts, group).catch(onError);
    }
    await removeLooseFiles(parts, onError);
  }
  await removeLooseFiles(parts, onError);
}
