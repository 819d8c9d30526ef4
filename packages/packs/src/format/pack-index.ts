import { asBuffer, hashBytes, type PackRecord } from "./pack.ts";

const entryBytes = hashBytes + 4;

/** What a pack holds, in order: each record's hash and length. It is kept apart from the pack. */
export class PackIndex {
  readonly bytes: Buffer;
  /** The first four bytes of each hash. */
  readonly keys: Uint32Array;
  /** Where each record begins, and then where the last ends. */
  readonly #offsets: Uint32Array;

  constructor(bytes: Uint8Array) {
    this.bytes = asBuffer(bytes);
    this.keys = new Uint32Array(Math.floor(bytes.length / entryBytes));
    this.#offsets = new Uint32Array(this.count + 1);
    for (let position = 0; position < this.count; position++) {
      const at = position * entryBytes;
      this.keys[position] = this.bytes.readUInt32BE(at);
      this.#offsets[position + 1] = this.offsetOf(position) + this.bytes.readUInt32LE(at + hashBytes);
    }
  }

  static of(records: readonly PackRecord[]): PackIndex {
    const bytes = Buffer.alloc(records.length * entryBytes);
    for (const [position, record] of records.entries()) {
      record.bytes.copy(bytes, position * entryBytes, 0, hashBytes);
      bytes.writeUInt32LE(record.bytes.length, position * entryBytes + hashBytes);
    }
    return new PackIndex(bytes);
  }

  get count(): number {
    return this.keys.length;
  }

  get packBytes(): number {
    return this.offsetOf(this.count);
  }

  hashAt(position: number): string {
    return this.bytes.toString("hex", position * entryBytes, position * entryBytes + hashBytes);
  }

  offsetOf(position: number): number {
    return this.#offsets[position] as number;
  }

  lengthOf(position: number): number {
    return this.offsetOf(position + 1) - this.offsetOf(position);
  }
}

/** Where a chunk is. */
export interface Location<Pack> {
  hash: string;
  pack: Pack;
  position: number;
}

/**
 * A search for some hashes through many packs. It scans their keys, a few hundred million a second, so nobody has to
 * keep a table of every chunk.
 */
export class Search<Pack extends { index: PackIndex }> {
  readonly found = new Map<string, Location<Pack>>();
  readonly unfound: Set<string>;
  readonly #keys = new Set<number>();
  /** Rules out most keys by their top two bytes, which is far quicker than asking the set. */
  readonly #filter = new Uint8Array(1 << 16);

  constructor(hashes: Iterable<string>) {
    this.unfound = new Set(hashes);
    for (const hash of this.unfound) {
      const key = Number.parseInt(hash.slice(0, 8), 16);
      this.#keys.add(key | 0);
      this.#filter[key >>> 16] = 1;
    }
  }

  /** Whether a pack with these keys is worth searching. */
  mayBeIn(keys: Uint32Array): boolean {
    return this.#nextMatch(keys, 0) >= 0;
  }

  /** Finds what is still unfound in a pack, among the positions that `allows` passes. */
  in(pack: Pack, allows: (position: number) => boolean = (): boolean => true): void {
    const { index } = pack;
    if (this.unfound.size === 0) return;
    for (let at = this.#nextMatch(index.keys, 0); at >= 0; at = this.#nextMatch(index.keys, at + 1)) {
      const hash = index.hashAt(at);
      if (allows(at) && this.unfound.delete(hash)) this.found.set(hash, { hash, pack, position: at });
    }
  }

  #nextMatch(keys: Uint32Array, from: number): number {
    const filter = this.#filter;
    for (let position = from; position < keys.length; position++) {
      const key = keys[position] as number;
      if (filter[key >>> 16] && this.#keys.has(key | 0)) return position;
    }
    return -1;
  }
}

export function byPack<Pack>(locations: Iterable<Location<Pack>>): Map<Pack, Location<Pack>[]> {
  const groups = new Map<Pack, Location<Pack>[]>();
  for (const location of locations) {
    const group = groups.get(location.pack);
    if (group) group.push(location);
    else groups.set(location.pack, [location]);
  }
  return groups;
}

/** Reads records of one pack with a single call of `read`. They are not checked. */
export async function readRecords(
  index: PackIndex,
  positions: readonly number[],
  read: (start: number, end: number) => Promise<Uint8Array>,
): Promise<PackRecord[]> {
  const start = index.offsetOf(positions.reduce((a, b) => Math.min(a, b)));
  const end = index.offsetOf(positions.reduce((a, b) => Math.max(a, b)) + 1);
  const span = asBuffer(await read(start, end));
  // A few records must not keep a whole pack in memory.
  const isSparse = positions.reduce((sum, position) => sum + index.lengthOf(position), 0) < span.length / 2;
  return positions.map((position) => {
    const bytes = span.subarray(index.offsetOf(position) - start, index.offsetOf(position + 1) - start);
    return { hash: index.hashAt(position), bytes: isSparse ? Buffer.from(bytes) : bytes };
  });
}
