import { StringTable } from "@baton/packs";

/** How a value is kept in a row of a fixed size. */
export interface Codec<Value> {
  bytes: number;
  /** False for a value that doesn't fit, which is then kept as an object. */
  write(value: Value, page: Buffer, at: number): boolean;
  read(page: Buffer, at: number, path: string): Value;
}

/** A page of the widest rows still comes out of Node's shared pool, so a map with few paths is cheap to make. */
const rowsPerPage = 32;
/** The first byte of a row. */
const [absent, inRow, asObject] = [0, 1, 2];

/**
 * A map by path that keeps its keys and values outside the JavaScript heap. The maps of one workspace share a table
 * of paths, so each path is kept once. It is iterated in the order of that table, and each read makes a new value.
 */
export class PathMap<Value> implements ReadonlyMap<string, Value> {
  readonly #codec: Codec<Value>;
  #paths: StringTable;
  #pages: (Buffer | undefined)[] = [];
  #objects = new Map<number, Value>();
  #size = 0;

  constructor(codec: Codec<Value>, paths = new StringTable()) {
    this.#codec = codec;
    this.#paths = paths;
  }

  get paths(): StringTable {
    return this.#paths;
  }

  get size(): number {
    return this.#size;
  }

  has(path: string): boolean {
    return this.#stateOf(this.#paths.find(path)) !== absent;
  }

  get(path: string): Value | undefined {
    const id = this.#paths.find(path);
    return this.#stateOf(id) === absent ? undefined : this.#read(id, path);
  }

  set(path: string, value: Value): void {
    const id = this.#paths.add(path);
    const page = this.#pageOf(id) ?? this.#addPage(id);
    const at = this.#rowOf(id);
    if (page[at] === absent) this.#size++;
    if (page[at] === asObject) this.#objects.delete(id);
    page[at] = this.#codec.write(value, page, at + 1) ? inRow : asObject;
    if (page[at] === asObject) this.#objects.set(id, value);
  }

  delete(path: string): void {
    const id = this.#paths.find(path);
    if (this.#stateOf(id) === absent) return;
    (this.#pageOf(id) as Buffer)[this.#rowOf(id)] = absent;
    this.#objects.delete(id);
    this.#size--;
  }

  clear(): void {
    [this.#pages, this.#objects, this.#size] = [[], new Map(), 0];
  }

  copy(): PathMap<Value> {
    const copy = new PathMap(this.#codec, this.#paths);
    copy.#pages = this.#pages.map((page) => page && Buffer.from(page));
    copy.#objects = new Map(this.#objects);
    copy.#size = this.#size;
    return copy;
  }

  /** A table never forgets a path, so the way to drop those that are gone is to leave it for another. */
  moveTo(paths: StringTable): void {
    const moved = new PathMap(this.#codec, paths);
    for (const [path, value] of this) moved.set(path, value);
    [this.#paths, this.#pages, this.#objects] = [paths, moved.#pages, moved.#objects];
  }

  *keys(): MapIterator<string> {
    for (let id = this.#next(0); id >= 0; id = this.#next(id + 1)) yield this.#paths.at(id);
  }

  *values(): MapIterator<Value> {
    for (let id = this.#next(0); id >= 0; id = this.#next(id + 1)) yield this.#read(id, this.#paths.at(id));
  }

  *entries(): MapIterator<[string, Value]> {
    for (const path of this.keys()) yield [path, this.get(path) as Value];
  }

  [Symbol.iterator](): MapIterator<[string, Value]> {
    return this.entries();
  }

  forEach(action: (value: Value, path: string, map: this) => void): void {
    for (const [path, value] of this) action(value, path, this);
  }

  /** The first number from this one on that has a value, or -1. */
  #next(from: number): number {
    for (let id = from; id < this.#pages.length * rowsPerPage; ) {
      if (this.#stateOf(id) !== absent) return id;
      id += this.#pageOf(id) ? 1 : rowsPerPage - (id % rowsPerPage);
    }
    return -1;
  }

  #read(id: number, path: string): Value {
    if (this.#stateOf(id) === asObject) return this.#objects.get(id) as Value;
    return this.#codec.read(this.#pageOf(id) as Buffer, this.#rowOf(id) + 1, path);
  }

  #stateOf(id: number): number {
    return id < 0 ? absent : (this.#pageOf(id)?.[this.#rowOf(id)] ?? absent);
  }

  #pageOf(id: number): Buffer | undefined {
    return this.#pages[Math.floor(id / rowsPerPage)];
  }

  #rowOf(id: number): number {
    return (id % rowsPerPage) * (1 + this.#codec.bytes);
  }

  #addPage(id: number): Buffer {
    const page = Buffer.allocUnsafe(rowsPerPage * (1 + this.#codec.bytes)).fill(absent);
    this.#pages[Math.floor(id / rowsPerPage)] = page;
    return page;
  }
}
