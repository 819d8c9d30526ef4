import type { Stats } from "node:fs";
import { limits } from "@baton/protocol";
import { numberCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import type { CompactTree } from "../compact/trees.ts";
import { lstat, type Source } from "../disk/disk.ts";
import { events, Inotify } from "../disk/inotify.ts";
import { childOf } from "../tree.ts";

const { modify, attributes, closeWrite, movedFrom, movedTo, create, deleteSelf, moveSelf } = events;
const ofFile = modify | attributes | closeWrite;
const ofDirectory = ofFile | movedFrom | movedTo | create | events.delete | deleteSelf | moveSelf;

/** The open ones of this process. */
const watchers = new Set<Watcher>();

/**
 * Tells which paths may have changed since it was last asked. Each file has a watch of its own, since a write through
 * a hard link says nothing to this name's directory. In any doubt it closes for good, and its tracker scans.
 */
export class Watcher {
  readonly #root: string;
  readonly #rootStats: Stats;
  readonly #inotify: Inotify;
  /** The number of every path that the watch was added under. An outdated one costs only a look. */
  readonly #paths = new Map<number, number[]>();
  readonly #inodes: PathMap<number>;
  readonly #idle = setTimeout(() => this.close(), limits.watcher.idleMs).unref();

  private constructor(root: string, rootStats: Stats, inotify: Inotify, tree: CompactTree) {
    this.#root = root;
    this.#rootStats = rootStats;
    this.#inotify = inotify;
    this.#inodes = new PathMap(numberCodec, tree.paths);
  }

  /** `tree` is about what it will watch. Undefined if that can't all be watched. */
  static async open(root: string, tree: CompactTree): Promise<Watcher | undefined> {
    const stats = lstat(root);
    const inotify = stats && (await Inotify.open(root));
    if (!inotify) return undefined;
    const watcher = new Watcher(root, stats, inotify, tree);
    const room = watcher.#room();
    watchers.add(watcher);
    if (tree.size <= room && watchers.size <= limits.watcher.maxCount) return watcher;
    watcher.close();
    return undefined;
  }

  get isOpen(): boolean {
    return watchers.has(this);
  }

  /** Call it before a directory is listed, or a file's stamp is trusted. True if the path had no watch until now. */
  watch({ path, absolute }: Source, stats: Stats): boolean {
    if (!this.isOpen) return false;
    // A repository that is rebuilt elsewhere changes when its original does, and that is not watched.
    const isInside = absolute === (path ? `${this.#root}/${path}` : this.#root) && stats.dev === this.#rootStats.dev;
    if (isInside && this.#inodes.get(path) === stats.ino) return false;
    const mask = stats.isDirectory() ? ofDirectory : ofFile;
    const watch = isInside && this.#room() > 0 ? this.#inotify.add(absolute, mask) : undefined;
    if (watch === undefined) {
      this.close();
      return false;
    }
    const [ids, id] = [this.#paths.get(watch) ?? [], this.#inodes.paths.add(path)];
    if (!ids.includes(id)) this.#paths.set(watch, ids.concat(id));
    this.#inodes.set(path, stats.ino);
    return true;
  }

  /** Undefined if more may have changed than it can tell. */
  changes(): string[] | undefined {
    if (!this.isOpen) return undefined;
    this.#idle.refresh();
    const changed = new Set<string>();
    // A directory above the root may have been renamed, or mounted over.
    const now = lstat(this.#root);
    let isSure = now?.ino === this.#rootStats.ino && now.dev === this.#rootStats.dev;
    for (const { watch, mask, name } of this.#inotify.drain()) {
      isSure &&= !(mask & (events.overflow | events.unmount));
      for (const id of this.#paths.get(watch) ?? []) {
        const path = this.#inodes.paths.at(id);
        const concerned = name ? childOf(path, name) : path;
        changed.add(concerned);
        // Another file may have taken the name, even with the same number.
        this.#inodes.delete(concerned);
      }
      if (mask & events.ignored) this.#paths.delete(watch);
    }
    if (isSure) return [...changed];
    this.close();
    return undefined;
  }

  close(): void {
    clearTimeout(this.#idle);
    if (watchers.delete(this)) this.#inotify.close();
  }

  /** Half of the user's watches are left to editors and other programs. */
  #room(): number {
    let room = this.#inotify.maxWatches / 2;
    for (const watcher of watchers) room -= watcher.#paths.size;
    return room;
  }
}
