import { readdirSync, type Stats } from "node:fs";
import { basename } from "node:path";
import type { StringTable } from "@baton/packs";
import { flagCodec } from "../compact/codecs.ts";
import { type Codec, PathMap } from "../compact/path-map.ts";
import { coarseTickMs, hasErrno, lstat } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";
import { childOf, parentOf, stepsTo } from "../tree.ts";

/** What a rename keeps. An inode's number is soon used again, so it counts only together with its time of birth. */
interface Identity {
  ino: number;
  bornMs: number;
}

const identityCodec: Codec<Identity> = {
  bytes: 16,
  write({ ino, bornMs }, page, at): boolean {
    page.writeDoubleLE(ino, at);
    page.writeDoubleLE(bornMs, at + 8);
    return true;
  },
  read: (page, at) => ({ ino: page.readDoubleLE(at), bornMs: page.readDoubleLE(at + 8) }),
};

type Born = Pick<Stats, "ino" | "birthtimeMs" | "mtimeMs">;

/** On a disk that records no births, a file is recognised only until it is edited. */
const identityOf = (stats: Born): Identity => ({ ino: stats.ino, bornMs: stats.birthtimeMs || stats.mtimeMs });

const isInGit = (path: string): boolean => path.startsWith(".git/") || path.includes("/.git/");

interface Place {
  root: string;
  neverCopy: ReadonlySet<string>;
}

/**
 * Finds the files that were moved to where the ignore rules hide them. A checkpoint that missed one would hold a
 * deletion, and a pull would then remove the user's copy.
 */
export class Moves {
  readonly #identities: PathMap<Identity>;
  /** The top-most paths that no checkpoint holds. */
  readonly #skipped = new Set<string>();
  /** The paths that got a new identity since the last checkpoint. */
  readonly #arrivals: PathMap<true>;
  /** Nothing that is sought was moved before this time. */
  #sinceMs = 0;

  constructor(paths: StringTable) {
    this.#identities = new PathMap(identityCodec, paths);
    this.#arrivals = new PathMap(flagCodec, paths);
  }

  moveTo(paths: StringTable): void {
    this.#identities.moveTo(paths);
    this.#arrivals.moveTo(paths);
  }

  noteHeld(path: string, stats: Born): void {
    const [known, now] = [this.#identities.get(path), identityOf(stats)];
    if ((known?.ino === now.ino && known.bornMs === now.bornMs) || isInGit(path)) return;
    this.#identities.set(path, now);
    this.#arrivals.set(path, true);
  }

  noteSkipped(path: string): void {
    this.#skipped.add(path);
  }

  /** Call it before a scan, which notes them all again. */
  forgetSkipped(): void {
    this.#skipped.clear();
  }

  /** Call it when a checkpoint that began at `startMs` has succeeded. */
  settle(startMs: number, removed: readonly string[]): void {
    for (const path of removed) this.#identities.delete(path);
    this.#arrivals.clear();
    this.#sinceMs = startMs - coarseTickMs;
  }

  /** Where these vanished paths are now, with the directories on the way there. */
  async find(place: Place, removed: readonly string[], pacer: Pacer): Promise<Set<string>> {
    const sought = new Map<number, string>();
    for (const path of removed) {
      const identity = this.#identities.get(path);
      if (identity) sought.set(identity.ino, path);
    }
    const movedTo = new Map<string, string>();
    if (sought.size === 0) return new Set();
    for await (const [path, { ino, bornMs }] of this.#candidates(place, pacer)) {
      const from = sought.get(ino);
      if (from === undefined || this.#identities.get(from)?.bornMs !== bornMs) continue;
      movedTo.set(from, path);
      sought.delete(ino);
      if (sought.size === 0) break;
    }
    // In a directory that moved, a name is enough: `sed -i` and most editors give a file a new inode.
    await pacer.each(removed.toSorted(), (path) => {
      const directory = movedTo.get(parentOf(path));
      if (directory === undefined || movedTo.has(path)) return;
      const inside = childOf(directory, basename(path));
      if (unlessDenied(() => lstat(`${place.root}/${inside}`))) movedTo.set(path, inside);
    });
    return new Set([...movedTo.values()].flatMap(stepsTo));
  }

  /** The likeliest first. A move changes the directory that it goes into, so files in the others are passed over. */
  async *#candidates({ root, neverCopy }: Place, pacer: Pacer): AsyncGenerator<[string, Identity]> {
    for (const path of this.#arrivals.keys()) {
      const identity = this.#identities.get(path);
      if (identity) yield [path, identity];
    }
    const device = lstat(root)?.dev;
    const queue = Array.from(this.#skipped, (path) => ({ path, isInChanged: false }));
    for (const { path, isInChanged } of queue) {
      if (pacer.due) await pacer.rest();
      if (neverCopy.has(path) || basename(path) === ".git") continue;
      const stats = unlessDenied(() => lstat(`${root}/${path}`));
      if (!stats || stats.dev !== device) continue;
      yield [path, identityOf(stats)];
      if (!stats.isDirectory()) continue;
      const isChanged = isInChanged || stats.ctimeMs >= this.#sinceMs;
      for (const child of unlessDenied(() => readdirSync(`${root}/${path}`, { withFileTypes: true })) ?? []) {
        if (isChanged || child.isDirectory()) queue.push({ path: childOf(path, child.name), isInChanged: isChanged });
      }
    }
  }
}

/** An ignored directory may be another user's, or be changing, and must not fail a checkpoint. */
function unlessDenied<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (hasErrno(error, "EACCES", "EPERM", "ENOENT", "ENOTDIR", "ENAMETOOLONG")) return undefined;
    throw error;
  }
}
