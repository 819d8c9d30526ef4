import assert from "node:assert";
import { chunkOf, chunkSize, collectGarbage, type PackRecord, recordsOf, runJob, Search } from "@baton/packs";
import { BatonError, limits, type PackStore, packBySize } from "@baton/protocol";
import { LRUCache } from "lru-cache";
import { addGrants, type Grant, readGrants, readGrantsOn, renewGrants } from "../store/files/grants.ts";
import { adoptFile } from "../store/files/packs.ts";
import type { Query, Store } from "../store/store.ts";
import { type Located, type Pack, selectionsOf } from "./catalog.ts";
import { PackMoved, type Packs } from "./packs.ts";

/** A session, and the user whose content it shares. */
export interface Scope {
  sessionId: string;
  owner: string;
}

/** Content is stored once for each owner. Reading goes by the session's grants alone, and needs no owner. */
export function scopeOf(sessionId: string, owner = ""): Scope {
  return { sessionId, owner };
}

/** Checks a pack from outside against its hashes: a wrong chunk would reach every session that has the right one. */
export async function verifiedRecords(pack: Uint8Array): Promise<PackRecord[]> {
  // A pack holds about twice its size.
  const { bytes } = await runJob("verify", { bytes: pack }, 2 * pack.length);
  const records = recordsOf(bytes);
  if (records.length > limits.blobBatchCount) {
    throw new BatonError("too_large", `A pack may hold ${limits.blobBatchCount} chunks.`);
  }
  return [...new Map(records.map((record) => [record.hash, record])).values()];
}

/** With its pack's keys once it has been searched. A long turn leaves thousands of packs, which the keys rule out quickly. */
type KnownGrant = Grant & { keys?: Uint32Array };

/** Each session's chunks. A session reaches a chunk only through a grant, never by knowing its hash. */
export class Content {
  readonly #store: Store;
  readonly #packs: Packs;
  /** What sessions had when they last read. One that misses a chunk looks again. */
  readonly #grants = new LRUCache<string, KnownGrant[]>({
    maxSize: limits.storage.grantCacheBytes,
    sizeCalculation: (grants): number => grants.reduce((sum, { chunks }) => sum + 400 + 6 * chunks.length, 1),
  });

  constructor(store: Store, packs: Packs) {
    this.#store = store;
    this.#packs = packs;
  }

  /**
   * Those of the chunks that must be sent. A caller that `mayReadAll` of the owner's sessions is granted whatever the
   * owner has. Any other learns only of this session's chunks, and must prove that it has the rest by sending them.
   */
  async missing(scope: Scope, hashes: readonly string[], mayReadAll: boolean): Promise<string[]> {
    assert(scope.owner, "Content is stored for an owner.");
    if (hashes.length >= limits.fileThreads.fromFiles) collectGarbage("packs");
    const found = mayReadAll ? await this.#packs.catalog.find(scope.owner, hashes) : await this.#findOwn(scope, hashes);
    const granted = await this.#grant(scope, [...found.values()]);
    return hashes.filter((hash) => !granted.has(hash));
  }

  /** Stores verified records, but for those that the owner has already. Resolves once they are durable. */
  async put(scope: Scope, records: readonly PackRecord[]): Promise<void> {
    const hashes = records.map(({ hash }) => hash);
    const missing = new Set(await this.missing(scope, hashes, true));
    const added = records.filter(({ hash }) => missing.has(hash));
    if (added.length === 0) return;
    const pack = await this.#packs.write(scope.owner, added);
    const adopted = await addGrants(
      this.#store,
      scope,
      [{ packId: pack.id, chunks: "1".repeat(added.length) }],
      (sql): Query[] => [adoptFile(sql, { ...pack, index: pack.index.bytes }, pack.index.packBytes)],
    );
    if (adopted.size === 0) throw new BatonError("unavailable", "Storing the files took too long. Send them again.");
  }

  /** Throws unless the session has every chunk. They are then safe from collection for a while, or for good. */
  async require(scope: Scope, hashes: readonly string[], { attach = false } = {}): Promise<void> {
    if (hashes.length === 0) return;
    for (let attempt = 1; attempt <= maxLookups; attempt++) {
      const { found, unfound } = await this.#locate(scope, hashes);
      const [lacking] = unfound;
      if (lacking) throw new BatonError("invalid", `The session has no blob ${lacking}. Upload it first.`);
      if (await renewGrants(this.#store, scope.sessionId, selectionsOf(found.values()), attach)) return;
      this.#grants.delete(scope.sessionId);
    }
    throw new PackMoved();
  }

  async lacking(scope: Scope, hashes: readonly string[]): Promise<Set<string>> {
    return (await this.#locate(scope, hashes)).unfound;
  }

  /** The records, in the order asked and a pack's worth at a time. A chunk that the session lacks fails before any. */
  async *read(scope: Scope, hashes: readonly string[]): AsyncGenerator<PackRecord[]> {
    let found = await this.#locateAll(scope, hashes);
    const lengthOf = (hash: string): number => {
      const { pack, position } = found.get(hash) as Located;
      return pack.index.lengthOf(position);
    };
    for (const batch of packBySize(hashes, lengthOf, limits.packBytes)) {
      let records: PackRecord[] | undefined;
      for (let attempt = 1; !records; attempt++) {
        try {
          records = await this.#packs.read([...new Set(batch)].map((hash) => found.get(hash) as Located));
        } catch (error) {
          if (!(error instanceof PackMoved) || attempt === maxLookups) throw error;
          this.#grants.delete(scope.sessionId);
          found = await this.#locateAll(scope, hashes);
        }
      }
      const byHash = new Map(records.map((record) => [record.hash, record]));
      yield batch.map((hash) => byHash.get(hash) as PackRecord);
    }
  }

  /** Whole chunks, for pages and other small reads. */
  async chunks(scope: Scope, hashes: readonly string[]): Promise<Uint8Array[]> {
    if (hashes.length === 0) return [];
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    for await (const records of this.read(scope, hashes)) {
      for (const record of records) {
        bytes += chunkSize(record);
        if (bytes > limits.storage.maxPagesBytes) throw new BatonError("too_large", "A tree's pages are too large.");
        chunks.push(chunkOf(record));
      }
    }
    return chunks;
  }

  /** For the coordinator's own uploads. */
  packStore(scope: Scope): Pick<PackStore, "missing" | "putPack"> {
    return {
      missing: (hashes): Promise<string[]> => this.missing(scope, hashes, true),
      putPack: (pack): Promise<void> => this.put(scope, recordsOf(pack)),
    };
  }

  /** Resolves to the hashes that were granted. */
  async #grant({ sessionId, owner }: Scope, locations: Located[]): Promise<Set<string>> {
    if (locations.length === 0) return new Set();
    const sound = await addGrants(this.#store, { sessionId, owner }, selectionsOf(locations));
    for (const { pack } of locations) if (!sound.has(pack.id)) this.#packs.catalog.forget(pack);
    return new Set(locations.flatMap(({ hash, pack }) => (sound.has(pack.id) ? [hash] : [])));
  }

  /** Most of these are new, so it asks only about the packs that could hold one. */
  async #findOwn({ sessionId, owner }: Scope, hashes: readonly string[]): Promise<Map<string, Located>> {
    const search = new Search<Pack>(hashes);
    const ids = await this.#packs.catalog.candidates(owner, search);
    if (ids.length > 0) await this.#search(search, await readGrantsOn(this.#store.sql, ids, sessionId));
    return search.found;
  }

  async #locateAll(scope: Scope, hashes: readonly string[]): Promise<Map<string, Located>> {
    const { found, unfound } = await this.#locate(scope, hashes);
    const [lacking] = unfound;
    if (lacking) throw new BatonError("not_found", `The session lacks the blob ${lacking}.`);
    return found;
  }

  async #locate({ sessionId }: Scope, hashes: readonly string[]): Promise<Search<Pack>> {
    const search = new Search<Pack>(hashes);
    await this.#search(search, this.#grants.get(sessionId) ?? []);
    for (let attempt = 1; search.unfound.size > 0; attempt++) {
      const grants = await readGrants(this.#store.sql, { sessionId });
      this.#grants.set(sessionId, grants);
      if (await this.#search(search, grants)) break;
      if (attempt === maxLookups) throw new PackMoved();
    }
    return search;
  }

  /** False if a pack has gone since the grants were read. */
  async #search(search: Search<Pack>, grants: readonly KnownGrant[]): Promise<boolean> {
    const likely = grants.filter(({ keys }) => !keys || search.mayBeIn(keys));
    const unsearched = new Map(likely.map((grant) => [grant.packId, grant]));
    for await (const pack of this.#packs.catalog.packs([...unsearched.keys()])) {
      const grant = unsearched.get(pack.id) as KnownGrant;
      grant.keys = pack.index.keys;
      unsearched.delete(pack.id);
      search.in(pack, (position) => grant.chunks[position] === "1");
      if (search.unfound.size === 0) return true;
    }
    return unsearched.size === 0;
  }
}

/** A sweep can move a chunk between a look-up and its use, and hardly twice in a row. */
const maxLookups = 3;
