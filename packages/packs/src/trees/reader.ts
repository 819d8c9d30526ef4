import { BatonError, type Blob, type FileEntry, limits } from "@baton/protocol";
import { LRUCache } from "lru-cache";
import type { StringTable } from "../string-table.ts";
import { collectGarbage } from "../threads/garbage.ts";
import { malformed, type Page, type PageRef, parsePage } from "./pages.ts";

/** The root of a tree with no entries. */
export const emptyRoot = "";

/** A tree of the most paths allowed has five levels or so. */
const maxLevels = 12;
const pagesPerRead = 256;
/** More pages than this at once would only push each other, and all others, out of the cache. */
export const maxCachedPages = 1000;

export type PageCache = LRUCache<string, Page>;

export function createPageCache(): PageCache {
  return new LRUCache({ maxSize: limits.pageCacheBytes });
}

/** The pages of a tree, without the entries in them. */
export interface Outline {
  leaves: PageRef[];
  /** The hashes of the leaves and of all pages above them. */
  hashes: Set<string>;
}

const lastPathOf = (page: Page): string | undefined => page.entries?.at(-1)?.path ?? page.pages?.at(-1)?.[0];

/** Reads the trees of one session. */
export class TreeReader {
  readonly #read: (hashes: string[]) => Promise<Uint8Array[]>;
  readonly #cache: PageCache;
  readonly #scope: string;

  /** Readers share cached pages only within a `scope`, so that a hash opens no page of another session. */
  constructor(read: (hashes: string[]) => Promise<Uint8Array[]>, cache: PageCache = createPageCache(), scope = "") {
    this.#read = read;
    this.#cache = cache;
    this.#scope = scope;
  }

  /** A reader with the same cache, for another way to the same chunks. */
  through(read: (hashes: string[]) => Promise<Uint8Array[]>): TreeReader {
    return new TreeReader(read, this.#cache, this.#scope);
  }

  /** Spares a later read of a page that was just made. */
  remember({ hash, bytes }: Blob, page: Page = parsePage(hash, bytes)): Page {
    // Parsed, a page takes about three times the size of its text.
    this.#cache.set(this.#scope + hash, page, { size: 3 * bytes.length });
    return page;
  }

  async outline(root: string): Promise<Outline> {
    if (root === emptyRoot) return { leaves: [], hashes: new Set() };
    const hashes = new Set([root]);
    const top = await this.#page(root);
    let level: PageRef[] = [[lastPathOf(top) as string, root]];
    if (top.entries) return { leaves: level, hashes };
    for (let depth = 0; depth < maxLevels; depth++) {
      // The pages of a level are all of one kind, so the first tells whether they are leaves.
      const below: PageRef[] = [];
      if ((await this.#page((level[0] as PageRef)[1])).entries) return { leaves: level, hashes };
      for await (const [[, hash], { pages }] of this.#pages(level)) {
        if (!pages) throw malformed(hash);
        for (const ref of pages) {
          if (ref[0] <= (below.at(-1)?.[0] ?? "") || below.length === limits.maxWorkspaceFiles) throw malformed(hash);
          below.push(ref);
          hashes.add(ref[1]);
        }
      }
      level = below;
    }
    throw malformed(root);
  }

  /** The entries of each of these leaves. They are shared, and must not be modified. */
  async *leaves(refs: readonly PageRef[]): AsyncGenerator<FileEntry[]> {
    for await (const [[, hash], { entries }] of this.#pages(refs)) {
      if (!entries) throw malformed(hash);
      yield entries;
    }
  }

  /** A tree's entries in the order of their paths, a leaf at a time. */
  async *entries(root: string): AsyncGenerator<FileEntry[]> {
    yield* this.leaves((await this.outline(root)).leaves);
  }

  async tree(root: string): Promise<Map<string, FileEntry>> {
    const tree = new Map<string, FileEntry>();
    for await (const entries of this.entries(root)) for (const entry of entries) tree.set(entry.path, entry);
    return tree;
  }

  /** The parts of two trees that may differ: the entries of the leaves that they don't share. */
  async difference(from: string, to: string): Promise<[Map<string, FileEntry>, Map<string, FileEntry>]> {
    const [before, after] = await Promise.all([this.outline(from), this.outline(to)]);
    const ownEntries = async ({ leaves }: Outline, other: Outline): Promise<Map<string, FileEntry>> => {
      const part = new Map<string, FileEntry>();
      for await (const entries of this.leaves(leaves.filter(([, hash]) => !other.hashes.has(hash)))) {
        for (const entry of entries) part.set(entry.path, entry);
      }
      return part;
    };
    return Promise.all([ownEntries(before, after), ownEntries(after, before)]);
  }

  /** Adds the hash of every page and chunk of a tree to `named`. Pages that it already holds in `seen` are skipped. */
  async mark(root: string, named: Set<string> | StringTable, seen: Set<string>): Promise<void> {
    for (let level = root === emptyRoot ? [] : [root]; level.length > 0; ) {
      const unseen = level.filter((hash) => !seen.has(hash) && seen.add(hash));
      level = [];
      for await (const [[, hash], { entries = [], pages = [] }] of this.#pages(unseen.map((hash) => ["", hash]))) {
        named.add(hash);
        for (const [, child] of pages) level.push(child);
        for (const { chunks } of entries) for (const chunk of chunks) named.add(chunk);
      }
    }
  }

  async #page(hash: string): Promise<Page> {
    const cached = this.#cache.get(this.#scope + hash);
    if (cached) return cached;
    const [bytes] = await this.#read([hash]);
    return this.remember({ hash, bytes: bytes as Uint8Array });
  }

  async *#pages(refs: readonly PageRef[]): AsyncGenerator<[PageRef, Page]> {
    const parse = (hash: string, bytes: Uint8Array): Page =>
      refs.length > maxCachedPages ? parsePage(hash, bytes) : this.remember({ hash, bytes });
    for (let start = 0; start < refs.length; start += pagesPerRead) {
      if (refs.length > pagesPerRead) collectGarbage("paths");
      const batch = refs.slice(start, start + pagesPerRead);
      const pages = batch.map(([, hash]) => this.#cache.get(this.#scope + hash));
      const absent = batch.flatMap(([, hash], at) => (pages[at] ? [] : hash));
      const read = absent.length > 0 ? await this.#read(absent) : [];
      if (read.length !== absent.length) throw new BatonError("internal", "A tree's pages could not all be read.");
      for (const [at, ref] of batch.entries()) {
        const [last, hash] = ref;
        const page = pages[at] ?? parse(hash, read.shift() as Uint8Array);
        if (last !== "" && lastPathOf(page) !== last) throw malformed(hash);
        yield [ref, page];
      }
    }
  }
}
