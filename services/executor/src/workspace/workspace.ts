import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { uptime } from "node:os";
import { join } from "node:path";
import { type Append, type Assignment, type BlobStore, type BodyOf, hasCode, messageOf } from "@baton/protocol";
import { type BringBackReport, bringBack, restore, Tracker, type Tree } from "@baton/workspace";

/** A checkpoint on its way into the log. */
export interface Taken extends Pick<Append, "changes" | "blobs" | "mergedHome"> {
  record: BodyOf<"checkpoint">;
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

/** The stored files of a workspace, as one of its runners reaches them. */
export interface Storage {
  blobs: BlobStore;
  readTree(name: "current" | "base"): Promise<Tree>;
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

export function ownedPaths(home: string, sessionId: string): { root: string; marker: string; aside: string } {
  const root = join(home, "workspaces", sessionId);
  return { root, marker: `${root}.arrival`, aside: `${root}.aside` };
}

/** The arrival for which the owned directory was last made ready, or 0. */
export function markedArrival(home: string, sessionId: string): number {
  const { root, marker } = ownedPaths(home, sessionId);
  return existsSync(root) && existsSync(marker) ? Number(readFileSync(marker, "utf8")) || 0 : 0;
}

/** One stay of a session's files on this node. A session and the subagents that share its files have one between them. */
export class Workspace {
  readonly root: string;
  readonly arrivalEpoch: number;
  readonly #home: string;
  readonly #id: string;
  /** That of the runner whose checkpoint or restore is under way. */
  #storage?: Storage;
  #tracker?: Tracker;
  #hasTree: boolean;
  #unstoredMerge = false;
  #ready = false;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(home: string, id: string, { site, control, arrivalEpoch, treeVersion }: Assignment) {
    this.root = site === "owned" ? ownedPaths(home, id).root : (control?.workspace?.dir ?? "");
    this.arrivalEpoch = arrivalEpoch;
    this.#home = home;
    this.#id = id;
    this.#hasTree = treeVersion > 0;
  }

  /** Makes the directory match the log, if it doesn't yet. */
  async prepare(assignment: Assignment, storage: Storage): Promise<Prepared> {
    const { site } = assignment;
    if (site === "home") return { maybeNewer: true };
    const release = await this.#takeTurn(storage);
    try {
      if (this.#ready && existsSync(this.root)) return { maybeNewer: this.#tracker === undefined };
      const startedMs = performance.now();
      const prepared = site === "merge_home" ? await this.#mergeHome(storage) : await this.#reset(assignment, storage);
      this.#ready = true;
      return prepared ? { ...prepared, restoreMs: performance.now() - startedMs } : { maybeNewer: true };
    } finally {
      release();
    }
  }

  /** Never fails for a fault of the files: the record then says why, and the session stays on this node. */
  async checkpoint(storage: Storage, changed?: string[]): Promise<Taken> {
    const release = await this.#takeTurn(storage);
    const startedMs = performance.now();
    const record = { ...blankCheckpoint };
    const settle = (stored: boolean): void => {
      // The tracker has moved on to a tree that the registry doesn't have.
      if (!stored) this.#tracker = undefined;
      else if (!record.problem) this.#unstoredMerge = false;
      this.#hasTree = true;
      release();
    };
    try {
      this.#tracker ??= new Tracker(this.#trackerOptions(await this.#currentTree(storage), "uploading files"));
      const { changes, blobs, sentBytes, stalePaths } = await this.#tracker.checkpoint(changed);
      const changedFiles = changes.changed.length + changes.removed.length;
      Object.assign(record, { changedFiles, sentBytes, stalePaths, durationMs: performance.now() - startedMs });
      return { record, changes, blobs, mergedHome: this.#unstoredMerge, settle };
    } catch (error) {
      if (storage.lost.aborted || hasCode(error, "not_held")) {
        settle(false);
        throw error;
      }
      Object.assign(record, { problem: messageOf(error), durationMs: performance.now() - startedMs });
      return { record, changes: undefined, blobs: [], mergedHome: false, settle };
    }
  }

  /** A call may have changed files with no checkpoint after it, so the next one must look at them all. */
  distrust(): void {
    this.#tracker = undefined;
  }

  /** Checkpoints are differences, so each waits until the one before it is stored. */
  async #takeTurn(storage: Storage): Promise<() => void> {
    const earlier = this.#turn;
    let release = (): void => {};
    this.#turn = new Promise<void>((resolve) => {
      release = resolve;
    });
    await earlier;
    this.#storage = storage;
    return release;
  }

  #currentTree(storage: Storage): Promise<Tree> | Tree {
    return this.#hasTree ? storage.readTree("current") : new Map();
  }

  #trackerOptions(tree: Tree, activity: string): ConstructorParameters<typeof Tracker>[0] {
    const storage = (): Storage => this.#storage as Storage;
    return {
      root: this.root,
      tree,
      neverCopy: [this.#home],
      blobs: {
        put: (blobs): Promise<void> => storage().blobs.put(blobs),
        get: (hashes): Promise<Uint8Array[]> => storage().blobs.get(hashes),
      },
      onProgress: (done, total): void => storage().onProgress(this.#ready ? "uploading files" : activity, done, total),
    };
  }

  /** The marker is written last, so a restore that was cut short is done again. */
  async #reset({ checkpointFailed }: Assignment, storage: Storage): Promise<Prepared | undefined> {
    const { marker, aside } = ownedPaths(this.#home, this.#id);
    const isSameStay = markedArrival(this.#home, this.#id) === this.arrivalEpoch;
    // A machine that lost power may have lost writes that the log has, so after a reboot the checkpoint is trusted more.
    if (isSameStay && (checkpointFailed || statSync(marker).mtimeMs > Date.now() - uptime() * 1000)) return undefined;
    this.#tracker = await restore({
      ...this.#trackerOptions(await this.#currentTree(storage), "restoring files"),
      asideDir: aside,
    });
    storage.lost.throwIfAborted();
    writeFileSync(marker, `${this.arrivalEpoch}`);
    return { maybeNewer: false };
  }

  async #mergeHome(storage: Storage): Promise<Prepared> {
    const [base, theirs] = await Promise.all([storage.readTree("base"), storage.readTree("current")]);
    const { tree: _, ...options } = this.#trackerOptions(theirs, "merging files");
    const merge = await bringBack({
      ...options,
      base,
      theirs,
      sessionId: this.#id,
      keepDir: join(this.#home, "displaced"),
    });
    this.#unstoredMerge = true;
    return { merge, maybeNewer: true };
  }
}
