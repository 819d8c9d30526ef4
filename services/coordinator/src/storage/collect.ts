// Takes from each session the chunks that nothing of it names. It needs no lock on the session: a writer renews the
// grants that it counts on before it commits, and a grant that was renewed within the grace period is left alone.
import { StringTable } from "@baton/packs";
import { limits } from "@baton/protocol";
import { checkpointTrees } from "../session/files.ts";
import { type Claim, claimCollection, finishCollection } from "../store/files/collections.ts";
import { deleteGrants, readGrants, type Selection, trimGrants } from "../store/files/grants.ts";
import { deleteTreeRows, readTreeRows, type TreeRow } from "../store/files/trees.ts";
import { readDeleted, readSessions } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { bitsAt } from "./catalog.ts";
import { scopeOf } from "./content.ts";
import type { Packs } from "./packs.ts";
import type { Trees } from "./trees.ts";

interface Parts {
  store: Store;
  packs: Packs;
  trees: Trees;
}

const { graceMs, historyMs } = limits.storage;

/**
 * The present root of each tree lasts. So do each turn's last checkpoint and those between turns, which undoing a
 * rewind needs. Any other lasts for a day after it was replaced.
 */
export function expiryOf(row: TreeRow, next: TreeRow | undefined): number {
  if (next?.name !== row.name) return Number.POSITIVE_INFINITY;
  return checkpointTrees.includes(row.name) && (next.turn !== row.turn || !Number.isInteger(row.turn))
    ? Number.POSITIVE_INFINITY
    : next.atMs + historyMs;
}

/** Resolves to when the session should be collected again, if ever. */
async function collect({ store, packs, trees }: Parts, { sessionId, nowMs }: Claim): Promise<number> {
  const { sql } = store;
  let nextAtMs = Number.POSITIVE_INFINITY;
  if ((await readSessions(sql, [sessionId])).length === 0) {
    // A fork is given its content before it is made.
    const usedAtMs = (await readGrants(sql, { sessionId })).reduce((last, grant) => Math.max(last, grant.usedAtMs), 0);
    if (usedAtMs > nowMs - graceMs && (await readDeleted(sql, [sessionId])).length === 0) return usedAtMs + graceMs;
    await deleteGrants(store, sessionId);
    return nextAtMs;
  }

  const rows = await readTreeRows(sql, sessionId);
  const expired = rows.filter((row, at) => {
    const expiresAtMs = expiryOf(row, rows[at + 1]);
    if (expiresAtMs > nowMs) nextAtMs = Math.min(nextAtMs, expiresAtMs);
    return expiresAtMs <= nowMs;
  });
  const numbers = expired.map(({ number }) => number);
  if (numbers.length > 0) await deleteTreeRows(sql, sessionId, numbers);

  // Read again, since a rewind may just have copied an expired root.
  const named = new StringTable();
  const seen = new Set<string>();
  const reader = trees.reader(scopeOf(sessionId));
  for (const { root } of await readTreeRows(sql, sessionId)) if (root) await reader.mark(root, named, seen);

  const grants = new Map((await readGrants(sql, { sessionId })).map((grant) => [grant.packId, grant]));
  const trimmed: Selection[] = [];
  for await (const { id, index } of packs.catalog.packs([...grants.keys()])) {
    const { chunks = "", attached = "", usedAtMs = 0 } = grants.get(id) ?? {};
    grants.delete(id);
    const positions = [...index.keys.keys()].filter((position) => named.has(index.hashAt(position)));
    const kept = bitsAt(index.count, positions);
    if (![...chunks].some((bit, at) => bit === "1" && kept[at] === "0" && attached[at] === "0")) continue;
    if (usedAtMs < nowMs - graceMs) trimmed.push({ packId: id, chunks: kept });
    else nextAtMs = Math.min(nextAtMs, usedAtMs + graceMs);
  }
  const isComplete = trimmed.length === 0 || (await trimGrants(store, sessionId, trimmed, nowMs - graceMs));
  // Checkpoints expire one by one, and are better collected together.
  return isComplete && grants.size === 0 ? Math.max(nextAtMs, nowMs + graceMs) : nowMs + graceMs;
}

/** Collects every session that is due. One whose trees can't be read loses nothing, and is tried again later. */
export async function collectDue(parts: Parts, onError: (error: unknown) => void): Promise<void> {
  const { sql } = parts.store;
  for (let claim = await claimCollection(sql); claim; claim = await claimCollection(sql)) {
    try {
      await finishCollection(sql, claim, await collect(parts, claim));
    } catch (error) {
      onError(error);
    }
  }
}
