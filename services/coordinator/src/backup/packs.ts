import { isIntact, PackIndex, readRecords, release } from "@baton/packs";
import { describeDamage } from "../storage/packs.ts";
import type { Places } from "../storage/places/places.ts";
import type { DumpedPack } from "../store/dump.ts";
import { readPacks, setPackFile } from "../store/files/packs.ts";
import { randomId } from "../store/identity.ts";
import type { Keyring } from "../store/keys/keyring.ts";
import type { Sql } from "../store/store.ts";

/** A pack's file as it rests. A damaged one is kept too, since most of its chunks may be sound. */
export interface BackedUpPack {
  pack: string;
  bytes: Uint8Array;
}

async function isWhole(keys: Keyring, pack: DumpedPack, bytes: Uint8Array): Promise<boolean> {
  const index = new PackIndex(pack.index);
  const opened = await keys.openPack(pack, bytes);
  const isSound = (await readRecords(index, [...index.keys.keys()], async () => opened)).every(isIntact);
  if (opened !== bytes) release(opened);
  return isSound;
}

export async function backUpPack(
  keys: Keyring,
  places: Places,
  pack: DumpedPack,
): Promise<{ bytes: Uint8Array; problem?: string }> {
  const place = places.named(pack.place);
  const bytes = await place.read(pack.file, 0, new PackIndex(pack.index).packBytes);
  if (bytes && (await isWhole(keys, pack, bytes))) return { bytes };
  return { bytes: bytes ?? new Uint8Array(), problem: describeDamage(place.describe(pack.file), !bytes) };
}

/** Writes a backup's packs to this cluster's place, wherever they were before. */
export class PackRestoration {
  readonly problems: string[] = [];
  count = 0;
  readonly #sql: Sql;
  readonly #keys: Keyring;
  readonly #places: Places;
  readonly #written: string[] = [];

  constructor(sql: Sql, keys: Keyring, places: Places) {
    this.#keys = keys;
    this.#sql = sql;
    this.#places = places;
  }

  /** False if the backup's rows have no such pack. */
  async add({ pack: id, bytes }: BackedUpPack): Promise<boolean> {
    const [row] = await readPacks(this.#sql, { ids: [id] });
    if (!row) return false;
    const place = row.inline ? this.#places.named("postgres") : this.#places.current;
    const file = `${id}-${randomId()}`;
    if (place.name !== "postgres") this.#written.push(file);
    if (bytes.length > 0) await place.write(file, bytes);
    const isSound = await isWhole(this.#keys, row, bytes);
    const problem = isSound ? null : describeDamage(place.describe(file), bytes.length === 0);
    if (problem) this.problems.push(problem);
    await setPackFile(this.#sql, id, { place: place.name, file, problem });
    this.count++;
    return true;
  }

  /** Removes the files that a failed restore's transaction can't take back. */
  async undo(): Promise<void> {
    for (const file of this.#written) await this.#places.current.remove(file);
  }
}
