import { randomInt } from "node:crypto";

/** Chosen anew in each process, so that nobody can prepare names that all collide. */
const seed = randomInt(2 ** 31);

function grown(numbers: Int32Array): Int32Array {
  const larger = new Int32Array(2 * numbers.length);
  larger.set(numbers);
  return larger;
}

/**
 * Numbers strings from 0, and keeps them outside the JavaScript heap. V8 lets its heap grow to several times what is
 * alive in it, so a path or a hash that is held there costs far more than its length.
 */
export class StringTable {
  /** The strings as UTF-8, end to end. A string that is sought is written after the last. */
  #text = Buffer.allocUnsafe(256);
  /** Where each string begins, and then where the last ends. */
  #offsets: Int32Array = new Int32Array(8);
  /** A hash table with linear probing, at most half full. A slot holds a string's number plus one. */
  #slots = new Int32Array(16);
  #size = 0;
  /** Several maps are usually asked about one string in a row. */
  #last: string | undefined;
  #lastId = 0;

  get size(): number {
    return this.#size;
  }

  at(id: number): string {
    this.#last = this.#text.toString("utf8", this.#start(id), this.#start(id + 1));
    this.#lastId = id;
    return this.#last;
  }

  has(text: string): boolean {
    return this.find(text) >= 0;
  }

  /** The string's number, or -1. */
  find(text: string): number {
    if (text === this.#last) return this.#lastId;
    const id = (this.#slots[this.#slotOf(this.#start(this.#size), this.#stage(text))] as number) - 1;
    if (id >= 0) [this.#last, this.#lastId] = [text, id];
    return id;
  }

  /** The string's number, which is new if the string is. */
  add(text: string): number {
    if (text === this.#last) return this.#lastId;
    const end = this.#stage(text);
    const slot = this.#slotOf(this.#start(this.#size), end);
    if (this.#slots[slot] === 0) {
      this.#slots[slot] = ++this.#size;
      if (this.#size === this.#offsets.length) this.#offsets = grown(this.#offsets);
      this.#offsets[this.#size] = end;
    }
    [this.#last, this.#lastId] = [text, (this.#slots[slot] as number) - 1];
    if (2 * this.#size > this.#slots.length) this.#rehash();
    return this.#lastId;
  }

  #start(id: number): number {
    return this.#offsets[id] as number;
  }

  /** Writes a string after the last, and gives its end. */
  #stage(text: string): number {
    const start = this.#start(this.#size);
    const needed = start + 3 * text.length;
    if (needed > this.#text.length) {
      const larger = Buffer.allocUnsafe(2 * needed);
      this.#text.copy(larger, 0, 0, start);
      this.#text = larger;
    }
    return start + this.#text.write(text, start);
  }

  /** The slot of the string with these bytes, or the empty one where it belongs. */
  #slotOf(start: number, end: number): number {
    const text = this.#text;
    const mask = this.#slots.length - 1;
    let hash = seed;
    // FNV-1a. Its low bits are weak, so the high ones are mixed in below.
    for (let at = start; at < end; at++) hash = Math.imul(hash ^ (text[at] as number), 0x0100_0193);
    for (let slot = (hash ^ (hash >>> 15)) & mask; ; slot = (slot + 1) & mask) {
      const id = (this.#slots[slot] as number) - 1;
      if (id < 0 || this.#equals(id, start, end)) return slot;
    }
  }

  /** It compares from the end, where paths differ. A call of `Buffer.compare` costs more than this whole loop. */
  #equals(id: number, start: number, end: number): boolean {
    const text = this.#text;
    const shift = this.#start(id) - start;
    if (this.#start(id + 1) !== end + shift) return false;
    for (let at = end - 1; at >= start; at--) if (text[at] !== text[at + shift]) return false;
    return true;
  }

  #rehash(): void {
    this.#slots = new Int32Array(2 * this.#slots.length);
    for (let id = 0; id < this.#size; id++) this.#slots[this.#slotOf(this.#start(id), this.#start(id + 1))] = id + 1;
  }
}
