import { chmodSync, lstatSync, mkdirSync, rmSync, symlinkSync } from "node:fs";
import { resolve } from "node:path";
import { startThreads } from "@baton/packs";
import { BatonError, type FileEntry, limits, messageOf } from "@baton/protocol";
import { Moves } from "../checkpoint/moves.ts";
import { changesRules, Tracker, type TrackerOptions, walkerFor } from "../checkpoint/tracker.ts";
import { readWorkspaceFile, workspaceFilePath } from "../checkpoint/workspace-file.ts";
import { entryCodec, stampCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import { type CompactTree, compactTree } from "../compact/trees.ts";
import { writeFiles } from "../content/write-files.ts";
import { coarseTickMs, explain, hasErrno, lstat, readEntry, type Stamp, sameStamp, stampOf } from "../disk/disk.ts";
import { Keep } from "../disk/keep.ts";
import { Pacer } from "../disk/pacer.ts";
import { rewriteInGit } from "../git/credentials.ts";
import { checkEntry, isWithin, parentOf, permissionBits, type ReadonlyTree, sameContent, sameEntry } from "../tree.ts";

export interface RestoreOptions extends TrackerOptions {
  /** Outside the root. What the tree displaces goes into a new directory here. The default is `<root>.aside`. */
  asideDir?: string | undefined;
  /** The tracker of an earlier restore into this directory, where nothing has run since. Only what differs is touched. */
  earlier?: Pick<Tracker, "tree" | "stamps"> | undefined;
}

/** Resets a directory that Baton owns to a tree. Ignored files stay, and nothing is destroyed. */
export async function restore({ earlier, ...given }: RestoreOptions): Promise<Tracker> {
  const options = {
    ...given,
    tree: given.tree instanceof PathMap ? (given.tree as CompactTree) : compactTree(given.tree),
  };
  const { root, tree } = options;
  const pacer = new Pacer();
  if (!earlier && tree.size >= limits.fileThreads.fromFiles) startThreads("writing");
  await pacer.each(given.tree, ([path, entry]) => checkEntry(tree, path, entry));
  try {
    const isNew = mkdirSync(root, { recursive: true }) !== undefined;
    if (isNew && tree.size === 0) return new Tracker(options);
    const trusted = isWritable(earlier?.tree) ? earlier : undefined;
    const moves = new Moves(tree.paths);
    const stamps = await new Restoration({ ...options, earlier: trusted }, pacer, moves).run(isNew);
    moves.settle(Date.now(), []);
    return new Tracker(options, stamps, moves);
  } catch (error) {
    if (!hasErrno(error, "EEXIST")) throw explain(error, `Can't restore the workspace in ${root}`);
    throw new BatonError(
      "conflict",
      `Can't restore the workspace in ${root}: ${messageOf(error)}. If two names differ only by case or accents, ` +
        "this disk can't hold both: use another node.",
      { cause: error },
    );
  }
}

const ownerAccess = 0o700;

/** Only a whole restore knows how to get into a directory that forbids it. */
function isWritable(tree: ReadonlyTree = new Map()): boolean {
  for (const { kind, mode } of tree.values())
    if (kind === "directory" && (mode & ownerAccess) !== ownerAccess) return false;
  return true;
}

/** Each directory comes before all that is in it. */
async function directoriesOf(tree: ReadonlyTree, pacer: Pacer): Promise<string[]> {
  const paths: string[] = [];
  await pacer.each(tree.values(), ({ kind, path }) => kind === "directory" && paths.push(path));
  return paths.sort();
}

/** First clears the way, then only creates. A write that replaces nothing can't be led through a link. */
class Restoration {
  readonly #options: RestoreOptions & { tree: CompactTree };
  readonly #pacer: Pacer;
  readonly #walker: ReturnType<typeof walkerFor>;
  readonly #aside: Keep;
  /** Learns which inode each path has, so that a move before the first checkpoint is recognised too. */
  readonly #moves: Moves;
  readonly #stamps: PathMap<Stamp>;
  readonly #missingFiles: CompactTree;
  /** Directories and links. */
  readonly #missingOthers: CompactTree;
  /** Directories whose mode is set last, since it may forbid writing in them. */
  readonly #unsealed: Pick<FileEntry, "path" | "mode">[] = [];

  constructor(options: RestoreOptions & { tree: CompactTree }, pacer: Pacer, moves: Moves) {
    this.#options = options;
    this.#moves = moves;
    this.#stamps = new PathMap(stampCodec, options.tree.paths);
    this.#missingFiles = new PathMap(entryCodec, options.tree.paths);
    this.#missingOthers = new PathMap(entryCodec, options.tree.paths);
    this.#pacer = pacer;
    this.#walker = walkerFor(options);
    this.#aside = new Keep(options.asideDir ?? `${resolve(options.root)}.aside`);
  }

  async run(isNew: boolean): Promise<PathMap<Stamp>> {
    const { earlier } = this.#options;
    if (earlier) await this.#removeOutdated(earlier.tree);
    await this.#clear(isNew);
    await this.#create();
    if (!isNew && !earlier) await this.#sweep();
    await this.#pacer.each(this.#unsealed.reverse(), ({ path, mode }) =>
      chmodSync(this.#at(path), mode & permissionBits),
    );
    return this.#stamps;
  }

  /** What an earlier restore wrote is stored, so it need not be set aside. */
  async #removeOutdated(earlier: ReadonlyTree): Promise<void> {
    await this.#pacer.each(earlier, ([path, entry]) => {
      const wanted = this.#options.tree.get(path);
      const parent = parentOf(path);
      // A path under what is no directory any more went with it.
      if (sameContent(entry, wanted) || (parent && this.#options.tree.get(parent)?.kind !== "directory")) return;
      rmSync(this.#at(path), { recursive: true, force: true });
    });
  }

  /** Keeps what matches, sets aside what is in the way, and lists what is missing. */
  async #clear(isNew: boolean): Promise<void> {
    const { tree } = this.#options;
    const excluded = [...this.#walker.neverCopy];
    const reusedDirectories = new Set(isNew ? [] : [""]);
    const directories = isNew ? [] : await directoriesOf(tree, this.#pacer);
    function* parentsFirst(): Generator<FileEntry> {
      for (const path of directories) yield tree.get(path) as FileEntry;
      for (const entry of tree.values()) if (entry.kind !== "directory") yield entry;
    }
    for (const entry of isNew ? tree.values() : parentsFirst()) {
      const { path } = entry;
      if (this.#pacer.due) await this.#pacer.rest();
      if (excluded.some((other) => isWithin(other, path))) continue;
      const missing = entry.kind === "file" ? this.#missingFiles : this.#missingOthers;
      if (!(reusedDirectories.has(parentOf(path)) && (await this.#reuse(entry)))) missing.set(path, entry);
      else if (entry.kind === "directory") reusedDirectories.add(path);
    }
  }

  async #reuse(entry: FileEntry): Promise<boolean> {
    const { path } = entry;
    const absolute = this.#at(path);
    const stats = lstat(absolute);
    if (!stats) return false;
    this.#moves.noteHeld(path, stats);
    if (entry.kind === "directory" && stats.isDirectory()) {
      const usable = (stats.mode & ownerAccess) === ownerAccess;
      if (!usable) chmodSync(absolute, stats.mode | ownerAccess);
      if (!usable || (stats.mode & permissionBits) !== entry.mode) this.#unsealed.push(entry);
      return true;
    }
    const { earlier, include } = this.#options;
    const stamp = earlier?.stamps.get(path);
    if (stamp && sameStamp(stamp, stats) && sameEntry(earlier?.tree.get(path), entry)) {
      this.#stamps.set(path, stamp);
      return true;
    }
    const rewrite = include ? undefined : rewriteInGit(path);
    const mayMatch = !stats.isFile() || (stats.mode & 0o400 && (stats.size === entry.size || rewrite));
    const reading = mayMatch ? await readEntry({ path, absolute, rewrite }, this.#pacer) : undefined;
    if (sameEntry(reading?.entry, entry)) {
      if (reading?.stamp) this.#stamps.set(path, reading.stamp);
      return true;
    }
    // A mode set on a hard link would reach its other names, which may be outside the root.
    if (entry.kind === "file" && stats.nlink === 1 && sameContent(reading?.entry, entry)) {
      chmodSync(absolute, entry.mode & permissionBits);
      return true;
    }
    await this.#setAside(path);
    return false;
  }

  async #create(): Promise<void> {
    // A directory is made when its first file is due, so the threads don't wait for all of them.
    const placeOf = ({ path }: FileEntry): string => {
      this.#makeDirectory(parentOf(path));
      return this.#at(path);
    };
    await writeFiles(this.#missingFiles, {
      blobs: this.#options.blobs,
      onProgress: this.#options.onProgress,
      pacer: this.#pacer,
      placeOf,
      // Dated a tick back, a file can't be written again and keep its stamp, so the stamp can be trusted at once.
      dateMs: Date.now() - coarseTickMs,
      onWritten: ({ path }, stats): void => {
        this.#stamps.set(path, stampOf(stats));
        this.#moves.noteHeld(path, stats);
      },
    });
    await this.#pacer.each(this.#missingOthers.values(), (entry) => {
      if (entry.kind === "directory") return this.#makeDirectory(entry.path);
      symlinkSync(entry.target, placeOf(entry));
      this.#moves.noteHeld(entry.path, lstatSync(this.#at(entry.path)));
    });
  }

  /** Makes a directory and those above it, where they are missing. */
  #makeDirectory(path: string): void {
    const entry = this.#missingOthers.get(path);
    if (!entry) return;
    this.#makeDirectory(parentOf(path));
    mkdirSync(this.#at(path), (entry.mode & permissionBits) | ownerAccess);
    const stats = lstatSync(this.#at(path));
    if ((stats.mode & permissionBits) !== entry.mode) this.#unsealed.push({ path, mode: entry.mode });
    this.#moves.noteHeld(path, stats);
    this.#missingOthers.delete(path);
  }

  /** Sets aside what a checkpoint would hold and the tree lacks, judged by the restored ignore rules. */
  async #sweep(): Promise<void> {
    const { tree } = this.#options;
    const { carry } = tree.has(workspaceFilePath) ? await readWorkspaceFile(this.#walker.root) : { carry: [] };
    const stays = (path: string): boolean => path === "" || tree.has(path) || this.#shelters(path);
    const extras: string[] = [];
    const note = (path: string): void => {
      if (!stays(path) && stays(parentOf(path))) extras.push(path);
    };
    await this.#walker.walk({ pacer: this.#pacer, found: ({ path }) => note(path), transient: note }, carry);
    for (const path of extras) {
      if (this.#pacer.due) await this.#pacer.rest();
      await this.#setAside(path);
    }
    // A stray .gitignore may have hidden more.
    if (extras.some(changesRules)) await this.#sweep();
  }

  async #setAside(path: string): Promise<void> {
    if (this.#shelters(path)) {
      throw new BatonError("conflict", `Can't restore ${path}: Baton's own data is in a directory of that name.`);
    }
    const stats = lstat(this.#at(path));
    // Moving a directory writes its link to its parent.
    if (stats?.isDirectory()) chmodSync(this.#at(path), stats.mode | ownerAccess);
    if (stats) await this.#aside.move(this.#at(path), path);
  }

  #shelters(path: string): boolean {
    return [...this.#walker.neverCopy].some((excluded) => isWithin(path, excluded));
  }

  #at(path: string): string {
    return `${this.#walker.root}/${path}`;
  }
}
