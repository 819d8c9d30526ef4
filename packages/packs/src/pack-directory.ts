import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { mkdir, open, readdir, readFile, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { BatonError, limits, type PackStore } from "@baton/protocol";
import { isIntact, joinRecords, type PackRecord, recordsOf } from "./format/pack.ts";
import { byPack, PackIndex, readRecords, Search } from "./format/pack-index.ts";

export interface LocalPack {
  /** Of its two files, without `.pack` or `.index`. It begins with the label that it was added under. */
  name: string;
  index: PackIndex;
}

export async function readRange(path: string, start: number, end: number): Promise<Uint8Array> {
  const file = await open(path);
  try {
    const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(end - start), 0, end - start, start);
    return buffer.subarray(0, bytesRead);
  } finally {
    await file.close();
  }
}

/** Packs in a directory of one node, each with its index beside it. One process uses the directory at a time. */
export class PackDirectory implements PackStore {
  readonly #path: string;
  /** The least recently used first. */
  readonly packs = new Set<LocalPack>();

  private constructor(path: string) {
    this.#path = path;
  }

  static async open(path: string): Promise<PackDirectory> {
    const directory = new PackDirectory(path);
    await mkdir(path, { recursive: true, mode: 0o700 });
    const found: (LocalPack & { mtimeMs: number })[] = [];
    for (const file of await readdir(path)) {
      if (!file.endsWith(".pack")) continue;
      const name = file.slice(0, -".pack".length);
      const index = new PackIndex(await readFile(join(path, `${name}.index`)).catch(() => new Uint8Array()));
      const { size, mtimeMs } = await stat(join(path, file));
      // The index is written last, so a pack that doesn't match it was cut short.
      if (size > 0 && size === index.packBytes) found.push({ name, index, mtimeMs });
      else await directory.remove({ name, index });
    }
    for (const pack of found.sort((a, b) => a.mtimeMs - b.mtimeMs)) directory.packs.add(pack);
    return directory;
  }

  /** Without `flush`, a loss of power can take the pack with it. */
  async add(records: readonly PackRecord[], label = "pack", flush = false): Promise<void> {
    if (records.length === 0) return;
    const pack = { name: `${label}.${randomUUID()}`, index: PackIndex.of(records) };
    const options = { flush, mode: 0o600 };
    const write = flush || pack.index.packBytes > limits.syncFileBytes ? writeFile : writeFileSync;
    try {
      await write(join(this.#path, `${pack.name}.pack`), joinRecords(records), options);
      await write(join(this.#path, `${pack.name}.index`), pack.index.bytes, options);
    } catch (error) {
      await this.remove(pack);
      throw error;
    }
    this.packs.add(pack);
  }

  async remove(pack: LocalPack): Promise<void> {
    this.packs.delete(pack);
    for (const ending of ["index", "pack"]) await rm(join(this.#path, `${pack.name}.${ending}`), { force: true });
  }

  /** Those of the chunks that are here and intact, and the packs that turned out not to be. */
  async find(hashes: readonly string[]): Promise<{ records: PackRecord[]; damaged: LocalPack[] }> {
    const records: PackRecord[] = [];
    const damaged: LocalPack[] = [];
    for (const [pack, locations] of byPack(this.#search(hashes).found.values())) {
      if (this.packs.delete(pack)) this.packs.add(pack);
      const positions = locations.map(({ position }) => position);
      const intact = await this.#read(pack, positions);
      records.push(...intact);
      if (intact.length < positions.length) damaged.push(pack);
    }
    return { records, damaged };
  }

  /** Frees every chunk that is not named. Nothing may be added meanwhile. */
  async keepOnly(named: ReadonlySet<string>): Promise<void> {
    for (const pack of [...this.packs]) {
      const kept = [...pack.index.keys.keys()].filter((position) => named.has(pack.index.hashAt(position)));
      if (kept.length === pack.index.count) continue;
      if (kept.length > 0) await this.add(await this.#read(pack, kept), "pack", true);
      await this.remove(pack);
    }
  }

  async missing(hashes: readonly string[]): Promise<string[]> {
    return [...this.#search(hashes).unfound];
  }

  putPack(pack: Uint8Array): Promise<void> {
    return this.add(recordsOf(pack));
  }

  async getPack(hashes: readonly string[]): Promise<Uint8Array> {
    const { records, damaged } = await this.find(hashes);
    if (records.length === new Set(hashes).size) return joinRecords(records);
    const [pack] = damaged;
    const problem = pack ? `${join(this.#path, pack.name)}.pack is damaged` : `A pack is missing from ${this.#path}`;
    throw new BatonError("internal", `${problem}, so some of these files can't be read.`);
  }

  #search(hashes: readonly string[]): Search<LocalPack> {
    const search = new Search<LocalPack>(hashes);
    for (const pack of this.packs) search.in(pack);
    return search;
  }

  async #read({ name, index }: LocalPack, positions: number[]): Promise<PackRecord[]> {
    const read = (start: number, end: number): Promise<Uint8Array> =>
      readRange(join(this.#path, `${name}.pack`), start, end).catch(() => new Uint8Array());
    return (await readRecords(index, positions, read)).filter(isIntact);
  }
}
