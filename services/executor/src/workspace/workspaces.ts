import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { join, posix } from "node:path";
import { type Assignment, limits, type PrefetchRequest } from "@baton/protocol";
import { readCompactTree, recordsOf, removeTree, restore, type Tracker } from "@baton/workspace";
import { LRUCache } from "lru-cache";
import { ownedPaths, type Storage, Workspace } from "./workspace.ts";

/** An idle workspace is kept for its knowledge of the files, which spares its next checkpoint reading them all. */
const maxIdle = 32;
/** That knowledge takes about 200 bytes a path, so the paths of all idle workspaces are bounded too. */
const maxIdlePaths = limits.maxWorkspaceFiles;
const maxPrefetched = 8;

interface Prefetch {
  /** Never rejects. */
  done: Promise<Tracker | undefined>;
  wantedRoot: string;
}

/** The workspaces on this node, by the id of the session that owns each. */
export class Workspaces {
  readonly #home: string;
  readonly #inUse = new Map<string, { workspace: Workspace; users: number }>();
  readonly #idle = new LRUCache<string, Workspace>({
    max: maxIdle,
    maxSize: maxIdlePaths,
    sizeCalculation: ({ knownPaths }): number => Math.max(1, knownPaths),
  });
  /** Restores of sessions that run elsewhere: the last one begun, and the root that it has yet to catch up with. */
  readonly #prefetches = new LRUCache<string, Prefetch>({ max: maxPrefetched });

  constructor(home: string) {
    this.#home = home;
  }

  /** Call `close` when done with it. */
  open(id: string, assignment: Assignment): { workspace: Workspace; close(): void } {
    let entry = this.#inUse.get(id);
    if (entry?.workspace.arrivalEpoch !== assignment.arrivalEpoch) {
      const idle = this.#idle.get(id);
      const prefetched = this.#prefetches.get(id)?.done;
      this.#prefetches.delete(id);
      const workspace =
        idle?.arrivalEpoch === assignment.arrivalEpoch ? idle : new Workspace(this.#home, id, assignment, prefetched);
      entry = { workspace, users: 0 };
      this.#inUse.set(id, entry);
      this.#idle.delete(id);
    }
    const used = entry;
    used.users++;
    const close = (): void => {
      used.workspace.noteStored();
      if (--used.users > 0 || this.#inUse.get(id) !== used) return;
      this.#inUse.delete(id);
      this.#idle.set(id, used.workspace);
    };
    return { workspace: used.workspace, close };
  }

  /** Brings the directory that the session would get here up to a root. */
  async prefetch(request: PrefetchRequest, { blobs, reader }: Storage): Promise<void> {
    const id = request.sessionId;
    const withheld = new Set(request.withheldPaths);
    // A tree with paths left out must not pass for the whole one when the session arrives.
    const treeRoot = withheld.size > 0 ? `part of ${request.root}` : request.root;
    const { root, marker, aside } = ownedPaths(this.#home, id);
    if (this.isInUse(id)) return;
    // Whatever the session left here when it last ran is outdated.
    this.#idle.delete(id);
    rmSync(marker, { force: true });
    const prefetch = this.#prefetches.get(id) ?? { done: Promise.resolve(undefined), wantedRoot: treeRoot };
    prefetch.wantedRoot = treeRoot;
    const restoring = prefetch.done.then(async (earlier) => {
      if (prefetch.wantedRoot !== treeRoot || earlier?.treeRoot === treeRoot || this.isInUse(id)) return earlier;
      const tree = await readCompactTree(reader.entries(request.root));
      for (const path of withheld.size > 0 ? tree.keys() : []) {
        if (!withheld.has(path) && !withheld.has(posix.dirname(path))) continue;
        withheld.add(path);
        tree.delete(path);
      }
      return restore({ root, tree, treeRoot, blobs, reader, earlier, neverCopy: [this.#home], asideDir: aside });
    });
    prefetch.done = restoring.catch(() => undefined);
    this.#prefetches.set(id, prefetch);
    await restoring;
  }

  forget(id: string): void {
    this.#idle.delete(id);
  }

  isInUse(id: string): boolean {
    return this.#inUse.has(id);
  }

  /** Removes the files of a session that may come back at any moment, so they leave their place in one step. */
  async discard(id: string): Promise<void> {
    this.#idle.delete(id);
    this.#prefetches.delete(id);
    const { root, marker, agentMarker, discarded } = ownedPaths(this.#home, id);
    for (const path of [marker, agentMarker]) rmSync(path, { force: true });
    mkdirSync(discarded, { recursive: true });
    if (existsSync(root)) renameSync(root, join(discarded, randomUUID()));
    await removeTree(discarded);
  }

  /** Removes what Baton owns of a deleted session. A user's own directory is never touched. */
  async purge(id: string): Promise<void> {
    await this.#prefetches.get(id)?.done;
    this.#prefetches.delete(id);
    for (const path of [...Object.values(ownedPaths(this.#home, id)), recordsOf(this.#home, id)])
      await removeTree(path);
  }
}
