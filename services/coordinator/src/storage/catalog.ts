import { byPack, type Location, PackIndex, Search } from "@baton/packs";
import { limits } from "@baton/protocol";
import { LRUCache } from "lru-cache";
import type { Selection } from "../store/files/grants.ts";
import { listPacks, type PackRow, readPacks } from "../store/files/packs.ts";
import type { Sql } from "../store/store.ts";

/** What never changes about a pack. */
export interface Pack extends Omit<PackRow, "index"> {
  index: PackIndex;
}

export type Located = Location<Pack>;

/** A pack is dated before its transaction commits, so the newest stretch is listed again each time. */
const overlapMs = 5000;
const packsPerRead = 64;

export function bitsAt(count: number, positions: Iterable<number>): string {
  const bits = Buffer.alloc(count, "0");
  for (const position of positions) bits.write("1", position, "latin1");
  return bits.toString("latin1");
}

export function selectionsOf(locations: Iterable<Located>): Selection[] {
  return [...byPack(locations)].map(([{ id, index }, chunks]) => ({
    packId: id,
    chunks: bitsAt(
      index.count,
      chunks.map(({ position }) => position),
    ),
  }));
}

/**
 * Finds chunks by their hashes. It keeps four bytes of each chunk in memory, and the whole indexes of the packs last
 * used. What it says may be out of date: the grants in the database decide.
 */
export class Catalog {
  readonly #sql: Sql;
  readonly #packs = new LRUCache<string, Pack>({
    maxSize: limits.storage.indexCacheBytes,
    sizeCalculation: ({ index }): number => 1000 + 1.25 * index.bytes.length,
  });
  readonly #owners = new Map<string, { keys: Map<string, Uint32Array>; listedToMs: number }>();

  constructor(sql: Sql) {
    this.#sql = sql;
  }

  remember(pack: Pack): void {
    this.#packs.set(pack.id, pack);
  }

  /** For a pack that is gone or damaged. */
  forget({ id, owner }: Pick<Pack, "id" | "owner">): void {
    this.#packs.delete(id);
    this.#owners.get(owner)?.keys.delete(id);
  }

  /** Those of the packs that are known to exist, a few at a time. */
  async *packs(ids: readonly string[]): AsyncGenerator<Pack> {
    const unknown: string[] = [];
    for (const id of ids) {
      const pack = this.#packs.get(id);
      if (pack) yield pack;
      else unknown.push(id);
    }
    while (unknown.length > 0) {
      for (const row of await readPacks(this.#sql, { ids: unknown.splice(0, packsPerRead) })) {
        const pack = { ...row, index: new PackIndex(row.index) };
        this.remember(pack);
        yield pack;
      }
    }
  }

  /** The owner's packs that may hold some of what is searched for. */
  async candidates(owner: string, search: Search<Pack>): Promise<string[]> {
    const keys = await this.#refresh(owner);
    return [...keys].flatMap(([id, packKeys]) => (search.mayBeIn(packKeys) ? [id] : []));
  }

  /** Searches all of an owner's content, but for inline packs and those that are `excluded`. */
  async find(owner: string, hashes: Iterable<string>, excluded?: ReadonlySet<string>): Promise<Map<string, Located>> {
    const search = new Search<Pack>(hashes);
    const ids = search.unfound.size > 0 ? await this.candidates(owner, search) : [];
    const unseen = new Set(ids.filter((id) => !excluded?.has(id)));
    for await (const pack of this.packs([...unseen])) {
      unseen.delete(pack.id);
      search.in(pack);
    }
    for (const id of unseen) this.forget({ id, owner });
    return search.found;
  }

  async #refresh(owner: string): Promise<Map<string, Uint32Array>> {
    const known = this.#owners.get(owner) ?? { keys: new Map<string, Uint32Array>(), listedToMs: 0 };
    this.#owners.set(owner, known);
    const listed = await listPacks(this.#sql, { owner, sinceMs: known.listedToMs - overlapMs });
    const added = listed.flatMap(({ id }) => (known.keys.has(id) ? [] : [id]));
    for await (const { id, index } of this.packs(added)) known.keys.set(id, index.keys);
    for (const { createdAtMs } of listed) known.listedToMs = Math.max(known.listedToMs, createdAtMs);
    return known.keys;
  }
}
