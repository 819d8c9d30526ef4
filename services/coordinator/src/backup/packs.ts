import { isIntact, PackIndex, readRecords } from "@baton/packs";
import { describeDamage } from "../storage/packs.ts";
import type { Places } from "../storage/places/places.ts";
import type { DumpedPack } from "../store/dump.ts";
import { readPacks, setPackFile } from "../store/files/packs.ts";
import { randomId } from "../store/identity.ts";
import type { Sql } from "../store/store.ts";

/** A line of a backup. A damaged pack is kept as it is, since most of its chunks may be sound. */
export interface PackLine {
  pack: string;
  base64: string;
}

async function isWhole(index: PackIndex, bytes: Uint8Array): Promise<boolean> {
  return (await readRecords(index, [...index.keys.keys()], async () => bytes)).every(isIntact);
}

export async function backUpPack(places: Places, pack: DumpedPack): Promise<{ line: PackLine; problem?: string }> {
  const place = places.named(pack.place);
  const index = new PackIndex(pack.index);
  const bytes = await place.read(pack.file, 0, index.packBytes);
  const line = { pack: pack.id, base64: Buffer.from(bytes ?? []).toString("base64") };
  if (bytes && (await isWhole(index, bytes))) return { line };
  return { line, problem: describeDamage(place.describe(pack.file), !bytes) };
}

/** Writes a backup's packs to this cluster's place, wherever they were before. */
export class PackRestoration {
  readonly problems: string[] = [];
  count = 0;
  readonly #sql: Sql;
  readonly #places: Places;
  readonly #written: string[] = [];

  constructor(sql: Sql, places: Places) {
    this.#sql = sql;
    this.#places = places;
  }

  /** False if the backup's rows have no such pack. */
  async add({ pack: id, base64 }: PackLine): Promise<boolean> {
    const [row] = await readPacks(this.#sql, { ids: [id] });
    if (!row) return false;
    const place = row.inline ? this.#places.named("postgres") : this.#places.current;
    const file = `${id}-${randomId()}`;
    const bytes = Buffer.from(base64, "base64");
    if (place.name !== "postgres") this.#written.push(file);
    if (bytes.length > 0) await place.write(file, bytes);
    const isSound = await isWhole(new PackIndex(row.index), bytes);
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
