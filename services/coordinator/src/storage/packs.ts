import {
  byPack,
  collectGarbage,
  isIntact,
  joinRecords,
  PackIndex,
  type PackRecord,
  readRecords,
  release,
} from "@baton/packs";
import { BatonError, limits } from "@baton/protocol";
import type { Random } from "@baton/runtime";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { announceFile, markDamaged } from "../store/files/packs.ts";
import type { Store } from "../store/store.ts";
import { Catalog, type Located, type Pack } from "./catalog.ts";
import type { Places } from "./places/places.ts";

export interface PacksParts {
  store: Store;
  places: Places;
  random: Random;
  log: Logger;
}

/** A sweep has moved the pack's chunks since they were looked up. */
export class PackMoved extends BatonError {
  constructor() {
    super("unavailable", "Stored files were being moved. Try again.");
  }
}

/** Reads and writes whole records, with no regard for who may. */
export class Packs {
  readonly catalog: Catalog;
  readonly #parts: PacksParts;
  readonly #reading = pLimit(limits.storage.concurrentReads);

  constructor(parts: PacksParts) {
    this.#parts = parts;
    this.catalog = new Catalog(parts.store.sql);
  }

  /** Describes records as a new pack, and stores nothing. */
  describe(owner: string, records: readonly PackRecord[], inline: boolean): Pack {
    const id = this.#parts.random.hex(16);
    const place = inline ? "postgres" : this.#parts.places.current.name;
    return {
      id,
      owner,
      place,
      file: id,
      index: PackIndex.of(records),
      inline,
      keyId: this.#parts.store.keys.currentId,
    };
  }

  /** Writes a new pack's file. The caller then adopts it, in the transaction that grants its chunks. */
  async write(owner: string, records: readonly PackRecord[]): Promise<Pack> {
    const pack = this.describe(owner, records, false);
    const { store, places } = this.#parts;
    await announceFile(store.sql, pack);
    const plain = joinRecords(records);
    const sealed = store.keys.sealPack(pack, plain);
    await places.current.write(pack.file, sealed);
    if (sealed !== plain) release(sealed);
    this.catalog.remember(pack);
    return pack;
  }

  /** Intact records, in no order. If a pack is damaged, another copy of the chunk will do. */
  async read(locations: Iterable<Located>): Promise<PackRecord[]> {
    const reads = [...byPack(locations)].map(async ([pack, chunks]) => {
      const { records, problem } = await this.#readPack(pack, chunks);
      if (!problem) return records;
      const lost = new Set(chunks.map(({ hash }) => hash));
      for (const { hash } of records) lost.delete(hash);
      const copies = await this.catalog.find(pack.owner, lost, new Set([pack.id]));
      if (copies.size === lost.size) return [...records, ...(await this.read(copies.values()))];
      const advice = "Put it back from a backup, or send the same files again in a new session.";
      throw new BatonError("internal", `${problem}, so some stored files can't be read. ${advice}`);
    });
    return (await Promise.all(reads)).flat();
  }

  async #readPack(pack: Pack, chunks: Located[]): Promise<{ records: PackRecord[]; problem?: string }> {
    const { store, places, log } = this.#parts;
    const place = places.named(pack.place);
    let isMissing = false;
    const read = async (start: number, end: number): Promise<Uint8Array> => {
      const bytes = await place.read(pack.file, start, end);
      isMissing = !bytes;
      if (!bytes) return new Uint8Array();
      const opened = await store.keys.openPack(pack, bytes, start);
      if (opened !== bytes) release(bytes);
      if (end - start > limits.inlineBlobBytes) collectGarbage("packs");
      return opened;
    };
    const positions = chunks.map(({ position }) => position);
    const records = (await this.#reading(() => readRecords(pack.index, positions, read))).filter(isIntact);
    if (records.length === chunks.length) return { records };
    const problem = describeDamage(place.describe(pack.file), isMissing);
    const exists = await markDamaged(store.sql, pack.id, problem);
    this.catalog.forget(pack);
    if (!exists) throw new PackMoved();
    log.error(problem);
    return { records, problem };
  }
}

export function describeDamage(where: string, isMissing: boolean): string {
  return `The pack ${where} is ${isMissing ? "missing" : "damaged"}`;
}
