import { appendFileSync } from "node:fs";
import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { PackDirectory, type PageCache, readChunks, TreeReader } from "@baton/packs";
import { BatonError, limits, type Moment, notKept, parseTreeName } from "@baton/protocol";
import { Tracker } from "@baton/workspace";
import { LRUCache } from "lru-cache";

/** A root of null marks a stretch that was not kept. */
export interface HistoryRow extends Moment {
  root: string | null;
}

const rowsEnding = ".jsonl";

export function rowsFile(path: string, sessionId: string): string {
  return join(path, sessionId + rowsEnding);
}

/** The sessions that have a history in the store at `path`. */
export async function sessionsIn(path: string): Promise<string[]> {
  const names = await readdir(path).catch(() => []);
  return names.flatMap((name) => (name.endsWith(rowsEnding) ? [name.slice(0, -rowsEnding.length)] : []));
}

/**
 * The history of one of a user's directories: packs that all its sessions share, and for each session a file with a
 * line for each change of root. Its methods must be called one at a time.
 */
export class DirectoryHistory {
  readonly packs: PackDirectory;
  readonly reader: TreeReader;
  /** Until when the next capture should be put off, by the monotonic clock. */
  restUntilMs = 0;
  readonly #path: string;
  readonly #lastRoots = new LRUCache<string, { root: string | null }>({ max: 1000 });
  #tracker?: Tracker;
  /** The chunks of the session that was last read from. */
  #named?: { sessionId: string; hashes: Set<string>; pages: Set<string> };

  private constructor(path: string, packs: PackDirectory, pages: PageCache) {
    this.#path = path;
    this.packs = packs;
    this.reader = new TreeReader((hashes) => readChunks(packs, hashes), pages, path);
  }

  static async open(path: string, pages: PageCache): Promise<DirectoryHistory> {
    return new DirectoryHistory(path, await PackDirectory.open(join(path, "packs")), pages);
  }

  /** Stores the directory as it is, and resolves to its root. Git keeps its own history, so `.git` is left out. */
  async capture(root: string, home: string): Promise<string> {
    const { packs: blobs, reader } = this;
    const { maxBytes, maxFiles } = limits.fixedHistory;
    const options = { root, blobs, reader, maxBytes, maxFiles, neverCopy: [home], withoutGit: true };
    const tracker = this.#tracker ?? new Tracker({ ...options, tree: new Map() });
    this.#tracker = undefined;
    const checkpoint = await tracker.checkpoint();
    await blobs.putPack(checkpoint.pack);
    this.#tracker = tracker;
    return checkpoint.root;
  }

  /** Resolves to whether the root differs from the session's last. */
  async add(sessionId: string, row: HistoryRow): Promise<boolean> {
    // A root that is written twice does no harm, so only a gap is worth reading the file for.
    const last =
      this.#lastRoots.get(sessionId) ?? (row.root === null ? (await this.#rows(sessionId)).at(-1) : undefined);
    if (last?.root === row.root) return false;
    // The line starts a new one, in case the last was cut short.
    appendFileSync(rowsFile(this.#path, sessionId), `\n${JSON.stringify(row)}`, { mode: 0o600 });
    this.#lastRoots.set(sessionId, row);
    return true;
  }

  async root(sessionId: string, name: string): Promise<string> {
    const { turn = Number.POSITIVE_INFINITY, seq = Number.POSITIVE_INFINITY } = parseTreeName(name);
    const root = (await this.#rows(sessionId)).findLast((row) => row.turn <= turn && row.seq <= seq)?.root;
    if (typeof root !== "string") throw notKept(name);
    return root;
  }

  /** Oldest first. */
  async roots(sessionId: string): Promise<string[]> {
    return [...new Set((await this.#rows(sessionId)).flatMap(({ root }) => root ?? []))];
  }

  /** A pack of chunks that the session's own trees name. */
  async read(sessionId: string, hashes: readonly string[]): Promise<Uint8Array> {
    if (this.#named?.sessionId !== sessionId) this.#named = { sessionId, hashes: new Set(), pages: new Set() };
    const named = this.#named;
    this.#named = undefined;
    await this.#mark(sessionId, named.hashes, named.pages);
    this.#named = named;
    const lacking = hashes.find((hash) => !named.hashes.has(hash));
    if (lacking) throw new BatonError("not_found", `The session lacks the blob ${lacking}.`);
    return this.packs.getPack(hashes);
  }

  /** Removes a session's history and frees what only it named. Nothing may use this object afterwards. */
  async remove(sessionId: string): Promise<void> {
    const others = (await sessionsIn(this.#path)).filter((other) => other !== sessionId);
    if (others.length === 0) return rm(this.#path, { recursive: true, force: true });
    const [named, pages] = [new Set<string>(), new Set<string>()];
    for (const other of others) await this.#mark(other, named, pages);
    await this.packs.keepOnly(named);
    // Last, so that a removal that is cut short is done again.
    await rm(rowsFile(this.#path, sessionId), { force: true });
  }

  async #mark(sessionId: string, named: Set<string>, pages: Set<string>): Promise<void> {
    for (const root of await this.roots(sessionId)) await this.reader.mark(root, named, pages);
  }

  async #rows(sessionId: string): Promise<HistoryRow[]> {
    const text = await readFile(rowsFile(this.#path, sessionId), "utf8").catch((error) => {
      if (error.code !== "ENOENT") throw error;
      return "";
    });
    return text.split("\n").flatMap((line) => (line.endsWith("}") ? [JSON.parse(line)] : []));
  }
}
