import { existsSync, mkdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { dirname, join } from "node:path";
import { emptyRoot, readChunks, type TreeReader } from "@baton/packs";
import {
  type Append,
  type Assignment,
  type BodyOf,
  type ContentStore,
  hasCode,
  isOutOfSpace,
  limits,
  messageOf,
} from "@baton/protocol";
import {
  type BringBackReport,
  type Checkpoint,
  DirectoryRecord,
  readCompactTree,
  restore,
  Tracker,
  type TrackerOptions,
} from "@baton/workspace";
import { mergeHome } from "./merge-home.ts";

/**
 * What a checkpoint looks at: the paths that were written, whatever a command wrote that has ended with all its
 * processes, only an outside agent's state, or everything as a turn opens, before any of its calls.
 */
export type Extent = string[] | "command" | "agent" | "opening";

/** The directory in which an outside agent keeps its memory. */
export interface AgentState {
  dir: string;
  /** Is asked about each file and directory, by its path from `dir`. */
  include(path: string): boolean;
  /** Called before the directory is rewritten. */
  beforeRestore?(): Promise<void>;
}

/** A checkpoint on its way into the log. */
export interface Taken extends Pick<Append, "files" | "mergedHome"> {
  record: BodyOf<"checkpoint">;
  /** It failed on a full disk, so it may succeed later. */
  lackedRoom?: boolean;
  /** Must be called once: with true if it was stored. The workspace's next checkpoint waits for this. */
  settle(stored: boolean): void;
}

export const blankCheckpoint: Taken["record"] = {
  type: "checkpoint",
  changedFiles: 0,
  sentBytes: 0,
  stalePaths: [],
  durationMs: 0,
  problem: "",
};

type TreeName = "current" | "base" | "agent";
type StoredTree = Pick<TrackerOptions, "tree" | "treeRoot">;

/** The stored files of a workspace, as one of its runners reaches them. */
export interface Storage {
  blobs: ContentStore;
  reader: TreeReader;
  /** Undefined for a tree that was never set. */
  readRoot(name: string): Promise<string | undefined>;
  /** Has the node that would take the session next fetch its files, a little later. */
  warmSuccessor(): void;
  onProgress(activity: string, doneBytes: number, totalBytes: number): void;
  lost: AbortSignal;
}

export interface Prepared {
  /** How long it took to bring the files here, if they were not here. */
  restoreMs?: number;
  merge?: BringBackReport;
  /** The files may be newer than their last checkpoint. */
  maybeNewer: boolean;
}

export function ownedPaths(
  home: string,
  sessionId: string,
): Record<"root" | "marker" | "agentMarker" | "aside" | "discarded", string> {
  const root = join(home, "workspaces", sessionId);
  return {
    root,
    marker: `${root}.arrival`,
    agentMarker: `${root}.agent-arrival`,
    aside: `${root}.aside`,
    discarded: `${root}.discarded`,
  };
}

function readMarker(root: string, marker: string): number {
  return existsSync(root) && existsSync(marker) ? Number(readFileSync(marker, "utf8")) || 0 : 0;
}

/** The arrival for which the owned directory was last made ready, or 0. */
export function markedArrival(home: string, sessionId: string): number {
  const { root, marker } = ownedPaths(home, sessionId);
  return readMarker(root, marker);
}

/** A session's files, from its arrival on this node until it leaves. Subagents that share the files share this too. */
export class Workspace {
  readonly root: string;
  readonly arrivalEpoch: number;
  readonly #home: string;
  readonly #id: string;
  /** That of the runner whose checkpoint or restore is under way. */
  #storage?: Storage;
  /** What was fetched ahead into the directory, before the session came here. */
  #prefetched?: Promise<Tracker | undefined>;
  #tracker?: Tracker;
  #agent?: { state: AgentState; tracker?: Tracker };
  /** A checkpoint of the agent alone would clear the problem that keeps the session here. */
  #filesFailed = false;
  #hasTree: boolean;
  #unstoredMerge = false;
  /** When the newest checkpoint began that is stored and holds every file, until `noteStored` writes it down. */
  #storedAtMs?: number;
  #ready = false;
  #isSealed = false;
  /** The root that the successor was last told of in this turn. */
  #warmedRoot?: string;
  #lock: Promise<unknown> = Promise.resolve();

  constructor(
    home: string,
    id: string,
    { site, control, arrivalEpoch, treeVersion }: Assignment,
    prefetched?: Promise<Tracker | undefined>,
  ) {
    this.#prefetched = prefetched;
    this.root = site === "owned" ? ownedPaths(home, id).root : (control?.workspace?.dir ?? "");
    this.arrivalEpoch = arrivalEpoch;
    this.#home = home;
    this.#id = id;
    this.#hasTree = treeVersion > 0;
  }

  /** Makes the directory match the log, if it doesn't yet. */
  async prepare(assignment: Assignment, storage: Storage): Promise<Prepared> {
    const { site } = assignment;
    this.#warmedRoot = undefined;
    if (site === "home") return { maybeNewer: true };
    const release = await this.#acquire(storage);
    try {
      if (assignment.isGuest !== this.#isSealed) this.distrust();
      this.#isSealed = assignment.isGuest;
      if (this.#ready && existsSync(this.root)) return { maybeNewer: this.#tracker === undefined };
      const startedMs = performance.now();
      const prepared = site === "merge_home" ? await this.#mergeHome(storage) : await this.#reset(assignment, storage);
      this.#ready = true;
      return prepared ? { ...prepared, restoreMs: performance.now() - startedMs } : { maybeNewer: true };
    } finally {
      if (this.#tracker) this.#warmSuccessor(storage, this.#tracker.treeRoot);
      release();
    }
  }

  get knownPaths(): number {
    return this.#tracker?.knownPaths ?? 0;
  }

  get tracksAgent(): boolean {
    return this.#agent !== undefined;
  }

  async trackAgent(assignment: Assignment, storage: Storage, state: AgentState): Promise<void> {
    const release = await this.#acquire(storage);
    try {
      const { agentMarker, aside } = ownedPaths(this.#home, this.#id);
      let tracker = this.#agent?.state.dir === state.dir ? this.#agent.tracker : undefined;
      if (!this.#isAsNewAsLog(state.dir, agentMarker, assignment)) {
        await state.beforeRestore?.();
        tracker = await restore({ ...(await this.#agentOptions(storage, state)), asideDir: aside });
        storage.lost.throwIfAborted();
        mkdirSync(dirname(agentMarker), { recursive: true });
        writeFileSync(agentMarker, `${this.arrivalEpoch}`);
      }
      this.#agent = { state, tracker };
    } finally {
      release();
    }
  }

  /** Never fails for a fault of the files: the record then says why, and the session stays on this node. */
  async checkpoint(storage: Storage, extent?: Extent): Promise<Taken> {
    const release = await this.#acquire(storage);
    const startedMs = performance.now();
    // Rounded up, since the times of files have fractions.
    const beganAtMs = Date.now() + 1;
    const record = { ...blankCheckpoint };
    const withFiles = extent !== "agent" || this.#filesFailed;
    const settle = (stored: boolean): void => {
      // The trackers have moved on to trees that the coordinator doesn't have.
      if (!stored) this.distrust();
      else if (withFiles && !record.problem) {
        this.#unstoredMerge = false;
        if (record.stalePaths.length === 0) this.#storedAtMs = beganAtMs;
      }
      this.#hasTree ||= withFiles;
      release();
    };
    let agent: Checkpoint | undefined;
    try {
      agent = await this.#checkpointAgent(storage);
      const current = withFiles ? await this.#checkpointFiles(storage, extent) : undefined;
      const taken = Object.entries({ current, agent }).flatMap(([name, tree]) => (tree ? [{ name, ...tree }] : []));
      const files = {
        sessionId: this.#id,
        trees: taken.map(({ name, base, root }) => ({ name, base, root })),
        pack: Buffer.concat(taken.map(({ pack }) => pack)),
        opensTurn: extent === "opening",
      };
      Object.assign(record, {
        changedFiles: current ? current.changes.changed.size + current.changes.removed.length : 0,
        sentBytes: (current?.sentBytes ?? 0) + (agent?.sentBytes ?? 0),
        stalePaths: current?.stalePaths ?? [],
        durationMs: performance.now() - startedMs,
      });
      this.#filesFailed = false;
      if (current) this.#warmSuccessor(storage, current.root);
      return { record, files, mergedHome: withFiles && this.#unstoredMerge, settle };
    } catch (error) {
      if (storage.lost.aborted || hasCode(error, "not_held")) {
        settle(false);
        throw error;
      }
      if (agent && this.#agent) this.#agent.tracker = undefined;
      this.#filesFailed = withFiles;
      Object.assign(record, { problem: messageOf(error), durationMs: performance.now() - startedMs });
      return { record, files: undefined, mergedHome: false, lackedRoom: isOutOfSpace(error), settle };
    }
  }

  /**
   * Writes down what the stored files are a copy of. For Baton's own directory that is a time, so that retention removes
   * nothing newer. For a user's it is which directory, so that a fresh clone at its path isn't taken for it.
   */
  noteStored(): void {
    const storedAtMs = this.#storedAtMs;
    if (storedAtMs === undefined) return;
    this.#storedAtMs = undefined;
    const { root, marker } = ownedPaths(this.#home, this.#id);
    try {
      if (this.root === root) utimesSync(marker, storedAtMs / 1000, storedAtMs / 1000);
      else new DirectoryRecord(this.#home, this.#id, this.root).remember();
    } catch {
      // Without the note, as on a full disk, retention keeps more and a pull trusts the stored base.
    }
  }

  /** A call may have changed files with no checkpoint after it, so the next one must look at them all. */
  distrust(): void {
    this.#tracker = undefined;
    if (this.#agent) this.#agent.tracker = undefined;
  }

  #warmSuccessor(storage: Storage, root: string): void {
    const { fromFiles, fromBytes } = limits.prefetch;
    const isLarge = this.#tracker && (this.#tracker.tree.size >= fromFiles || this.#tracker.bytes >= fromBytes);
    if (isLarge && root !== this.#warmedRoot) storage.warmSuccessor();
    this.#warmedRoot = root;
  }

  async #checkpointFiles(storage: Storage, extent: Extent | undefined): Promise<Checkpoint> {
    this.#tracker ??= new Tracker({ ...this.#options("uploading files"), ...(await this.#read(storage, "current")) });
    return this.#tracker.checkpoint(extent === "agent" || extent === "opening" ? undefined : extent);
  }

  async #checkpointAgent(storage: Storage): Promise<Checkpoint | undefined> {
    const agent = this.#agent;
    if (!agent) return undefined;
    agent.tracker ??= new Tracker(await this.#agentOptions(storage, agent.state));
    return agent.tracker.checkpoint();
  }

  /** Checkpoints are differences, so each waits until the one before it is stored. */
  async #acquire(storage: Storage): Promise<() => void> {
    const earlier = this.#lock;
    let release = (): void => {};
    this.#lock = new Promise<void>((resolve) => {
      release = resolve;
    });
    await earlier;
    this.#storage = storage;
    return release;
  }

  async #read({ readRoot, reader }: Storage, name: TreeName, known?: Tracker): Promise<StoredTree> {
    const treeRoot = name === "current" && !this.#hasTree ? emptyRoot : ((await readRoot(name)) ?? emptyRoot);
    return {
      treeRoot,
      tree: known?.treeRoot === treeRoot ? known.tree : await readCompactTree(reader.entries(treeRoot)),
    };
  }

  /** A tracker outlives its runner, so it reaches the store through whichever one is using it. */
  #options(activity: string): Omit<TrackerOptions, keyof StoredTree> & { blobs: ContentStore } {
    const storage = (): Storage => this.#storage as Storage;
    const blobs: ContentStore = {
      put: (blobs) => storage().blobs.put(blobs),
      get: (hashes) => storage().blobs.get(hashes),
      missing: (hashes) => storage().blobs.missing(hashes),
      putPack: (pack) => storage().blobs.putPack(pack),
      getPack: (hashes) => storage().blobs.getPack(hashes),
    };
    return {
      blobs,
      root: this.root,
      isSealed: this.#isSealed,
      neverCopy: [this.#home],
      cacheDir: join(this.#home, "cache/git"),
      reader: storage().reader.through((hashes) => readChunks(blobs, hashes)),
      onProgress: (done, total): void => storage().onProgress(this.#ready ? "uploading files" : activity, done, total),
    };
  }

  async #agentOptions(storage: Storage, { dir, include }: AgentState): Promise<TrackerOptions> {
    const { blobs, reader } = this.#options("");
    return {
      blobs,
      reader,
      root: dir,
      isSealed: this.#isSealed,
      // A session can change its agent, and with it the filter.
      include: (path): boolean => (this.#agent?.state.include ?? include)(path),
      ...(await this.#read(storage, "agent")),
    };
  }

  /** Whether a directory was made ready for this arrival. Its marker is written last, so a cut-off restore has none. */
  #isAsNewAsLog(directory: string, marker: string, { checkpointFailed }: Assignment): boolean {
    if (readMarker(directory, marker) !== this.arrivalEpoch) return false;
    // A machine that lost power may have lost writes that the log has, so after a reboot the checkpoint is trusted more.
    return checkpointFailed || statSync(marker).mtimeMs > Date.now() - uptime() * 1000;
  }

  async #reset(assignment: Assignment, storage: Storage): Promise<Prepared | undefined> {
    const { marker, aside } = ownedPaths(this.#home, this.#id);
    const prefetched = this.#prefetched;
    this.#prefetched = undefined;
    if (!prefetched && this.#isAsNewAsLog(this.root, marker, assignment)) return undefined;
    const earlier = await prefetched;
    const stored = await this.#read(storage, "current", earlier);
    this.#tracker = await restore({ ...this.#options("restoring files"), ...stored, earlier, asideDir: aside });
    storage.lost.throwIfAborted();
    writeFileSync(marker, `${this.arrivalEpoch}`);
    return { maybeNewer: false };
  }

  async #mergeHome(storage: Storage): Promise<Prepared> {
    const [{ tree: base }, { tree: theirs }] = await Promise.all([
      this.#read(storage, "base"),
      this.#read(storage, "current"),
    ]);
    const { root, blobs, onProgress } = this.#options("merging files");
    const merge = await mergeHome({ home: this.#home, sessionId: this.#id, root, base, theirs, blobs, onProgress });
    this.#unstoredMerge = true;
    return { merge, maybeNewer: true };
  }
}
