import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import type { Assignment } from "@baton/protocol";
import { LRUCache } from "lru-cache";
import { ownedPaths, Workspace } from "./workspace.ts";

/** An idle workspace is kept for its knowledge of the files, which spares its next checkpoint reading them all. */
const maxIdle = 32;

/** The workspaces on this node, by the id of the session that owns each. */
export class Workspaces {
  readonly #home: string;
  readonly #inUse = new Map<string, { workspace: Workspace; users: number }>();
  readonly #idle = new LRUCache<string, Workspace>({ max: maxIdle });

  constructor(home: string) {
    this.#home = home;
  }

  /** Call `close` when done with it. */
  open(id: string, assignment: Assignment): { workspace: Workspace; close(): void } {
    let entry = this.#inUse.get(id);
    if (entry?.workspace.arrivalEpoch !== assignment.arrivalEpoch) {
      const idle = this.#idle.get(id);
      const workspace =
        idle?.arrivalEpoch === assignment.arrivalEpoch ? idle : new Workspace(this.#home, id, assignment);
      entry = { workspace, users: 0 };
      this.#inUse.set(id, entry);
      this.#idle.delete(id);
    }
    const used = entry;
    used.users++;
    const close = (): void => {
      if (--used.users > 0 || this.#inUse.get(id) !== used) return;
      this.#inUse.delete(id);
      this.#idle.set(id, used.workspace);
    };
    return { workspace: used.workspace, close };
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
    const { root, marker, agentMarker, aside } = ownedPaths(this.#home, id);
    for (const path of [marker, agentMarker]) rmSync(path, { force: true });
    mkdirSync(aside, { recursive: true });
    if (existsSync(root)) renameSync(root, join(aside, randomUUID()));
    await rm(aside, { recursive: true, force: true, maxRetries: 3 });
  }

  /** Removes what Baton owns of a deleted session. A user's own directory is never touched. */
  async purge(id: string): Promise<void> {
    for (const path of Object.values(ownedPaths(this.#home, id)))
      await rm(path, { recursive: true, force: true, maxRetries: 3 });
  }
}
