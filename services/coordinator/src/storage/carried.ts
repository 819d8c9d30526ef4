import { dirname } from "node:path/posix";
import { StringTable, type TreeReader } from "@baton/packs";
import { type FileEntry, limits } from "@baton/protocol";
import { compileCarry, parseWorkspaceFile, workspaceFilePath } from "@baton/workspace/workspace-file";
import { LRUCache } from "lru-cache";
import { readTreeRows } from "../store/files/trees.ts";
import type { Store } from "../store/store.ts";
import { type Content, scopeOf } from "./content.ts";
import type { Trees } from "./trees.ts";

/** What only a session's owner and its holder may have. */
export interface Carried {
  paths: ReadonlySet<string>;
  chunks: ReadonlySet<string>;
}

export const nothingCarried: Carried = { paths: new Set(), chunks: new Set() };

/** Sorts the entries of a session's trees, oldest first, under one list of globs. */
class Scan implements Carried {
  readonly paths = new Set<string>();
  readonly chunks = new Set<string>();
  /** Content that another file had first, as when `.env` is a copy of `.env.example`. It is no secret. */
  readonly #ordinary = new StringTable();
  readonly #seen = new Set<string>();

  get size(): number {
    return this.paths.size + this.chunks.size + this.#ordinary.size + this.#seen.size;
  }

  async add(reader: TreeReader, root: string, isListed: (path: string) => boolean): Promise<void> {
    if (this.#seen.has(root)) return;
    const leaves = (await reader.outline(root)).leaves.filter(([, hash]) => !this.#seen.has(hash));
    const listed: FileEntry[] = [];
    for await (const entries of reader.leaves(leaves)) {
      for (const entry of entries) {
        // A carried file that is renamed or copied stays private.
        if (isListed(entry.path) || this.paths.has(entry.path)) listed.push(entry);
        else if (entry.chunks.some((hash) => this.chunks.has(hash))) listed.push(entry);
        else for (const hash of entry.chunks) this.#ordinary.add(hash);
      }
    }
    for (const { path, chunks } of listed) {
      this.paths.add(path);
      for (const hash of chunks) if (!this.#ordinary.has(hash)) this.chunks.add(hash);
    }
    for (const hash of [root, ...leaves.map(([, leaf]) => leaf)]) this.#seen.add(hash);
  }
}

async function entryAt(
  reader: TreeReader,
  leaves: [lastPath: string, hash: string][],
  path: string,
): Promise<FileEntry | undefined> {
  const leaf = leaves.find(([lastPath]) => lastPath >= path);
  for await (const entries of reader.leaves(leaf ? [leaf] : [])) return entries.find((entry) => entry.path === path);
}

/** What is known of one session's history. It only grows. */
interface Known {
  /** The roots, and the versions of `workspace.yaml`, whose globs have been read. */
  read: Set<string>;
  globs: Set<string>;
  scan: Scan;
}

const nothingKnown = (): Known => ({ read: new Set(), globs: new Set(), scan: new Scan() });

export interface TreeSource {
  reader: TreeReader;
  chunks(hashes: string[]): Promise<Uint8Array[]>;
}

async function readGlobs({ reader, chunks }: TreeSource, root: string, { read, globs }: Known): Promise<void> {
  if (read.has(root)) return;
  const { leaves } = await reader.outline(root);
  const [directory, file] = await Promise.all(
    [dirname(workspaceFilePath), workspaceFilePath].map((path) => entryAt(reader, leaves, path)),
  );
  // A node follows a link, perhaps out of the workspace, so any file may be a carried one.
  if (directory?.kind === "symlink" || file?.kind === "symlink") globs.add("**");
  else if (file?.chunks.length && !read.has(file.chunks.join())) {
    const bytes = Buffer.concat(await chunks(file.chunks));
    // A node carries nothing by a file that it can't parse.
    const { carry } = await parseWorkspaceFile(workspaceFilePath, bytes).catch(() => ({ carry: [] }));
    for (const glob of carry) globs.add(glob);
    read.add(file.chunks.join());
  }
  read.add(root);
}

/** The carried files of these trees, which come oldest first. It adds to `known`, and skips what is there. */
async function carriedIn(source: TreeSource, roots: readonly string[], known: Known): Promise<Carried> {
  const globsBefore = known.globs.size;
  for (const root of roots) await readGlobs(source, root, known);
  if (known.globs.size === 0) return nothingCarried;
  if (known.globs.size > globsBefore) known.scan = new Scan();
  const { covers } = await compileCarry([...known.globs]);
  for (const root of roots)
    await known.scan.add(source.reader, root, (path) => path !== workspaceFilePath && covers(path));
  return known.scan;
}

/**
 * Finds a session's carried files. A path stays in checkpoints after it is taken off `carry`, so every `workspace.yaml`
 * that the session has had counts, for all of its trees.
 */
export class CarriedFiles {
  readonly #store: Store;
  readonly #trees: Trees;
  readonly #content: Content;
  /** A caller takes a session's entry out while it adds to it, so none sees half a scan. */
  readonly #known = new LRUCache<string, Known>({
    maxSize: limits.storage.carriedCacheEntries,
    sizeCalculation: ({ read, scan }): number => 1 + read.size + scan.size,
  });

  constructor(store: Store, trees: Trees, content: Content) {
    this.#store = store;
    this.#trees = trees;
    this.#content = content;
  }

  /** Covers every tree that the session had stored when it was called. */
  async of(sessionId: string): Promise<Carried> {
    const scope = scopeOf(sessionId);
    const rows = (await readTreeRows(this.#store.sql, sessionId)).sort((a, b) => a.number - b.number);
    const roots = [...new Set(rows.flatMap(({ name, root }) => (root && name !== "agent" ? root : [])))];
    const chunks = (hashes: string[]): Promise<Uint8Array[]> => this.#content.chunks(scope, hashes);
    return this.#find(sessionId, { reader: this.#trees.reader(scope), chunks }, roots);
  }

  /** The same for the trees that only the node of a session's directory has. */
  ofHistory(sessionId: string, source: TreeSource, roots: readonly string[]): Promise<Carried> {
    return this.#find(`${sessionId} history`, source, roots);
  }

  async #find(key: string, source: TreeSource, roots: readonly string[]): Promise<Carried> {
    const known = this.#known.get(key) ?? nothingKnown();
    this.#known.delete(key);
    const carried = await carriedIn(source, roots, known);
    this.#known.set(key, known);
    return carried;
  }
}
