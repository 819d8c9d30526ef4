import { BatonError } from "@baton/protocol";
import { lstat, realPath } from "../disk/disk.ts";
import { childOf } from "../tree.ts";
import { canTravel, list, type Visitor } from "./listing.ts";

/** Is asked about each file and directory, by its path from the root. A directory that it refuses is not entered. */
export type Filter = (path: string) => boolean;

/** Walks a directory that is no workspace, where a filter alone decides what a checkpoint holds. */
export class FilterWalker {
  readonly root: string;
  readonly neverCopy: ReadonlySet<string> = new Set();
  readonly #include: Filter;

  constructor(root: string, include: Filter) {
    this.root = realPath(root);
    this.#include = include;
  }

  async walk(visitor: Visitor): Promise<void> {
    const stats = lstat(this.root);
    if (!stats?.isDirectory()) throw new BatonError("not_found", `The directory ${this.root} is missing.`);
    const directories = [{ path: "", absolute: this.root, stats }];
    for (const directory of directories) {
      for (const name of await list(directory.absolute, directory.stats, visitor.within)) {
        if (visitor.pacer.due) await visitor.pacer.rest();
        const source = { path: childOf(directory.path, name), absolute: `${directory.absolute}/${name}` };
        const stats = this.#include(source.path) ? lstat(source.absolute) : undefined;
        if (!stats || !canTravel(source.absolute, stats)) continue;
        visitor.found(source, stats);
        if (stats.isDirectory()) directories.push({ ...source, stats });
      }
    }
  }
}
