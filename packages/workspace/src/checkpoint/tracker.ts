import assert from "node:assert";
import type { Stats } from "node:fs";
import { resolve } from "node:path";
import {
  type Changes,
  emptyRoot,
  readChunks,
  StringTable,
  startThreads,
  TreeReader,
  Upload,
  updateTree,
} from "@baton/packs";
import { type FileEntry, limits, type PackStore } from "@baton/protocol";
import { entryCodec, numberCodec, sourceCodec, stampCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import { type CompactTree, compactTree } from "../compact/trees.ts";
import { explain, lstat, pathInside, readOther, realPath, type Source, type Stamp, sameStamp } from "../disk/disk.ts";
import { Pacer } from "../disk/pacer.ts";
import { databaseOf } from "../disk/sqlite.ts";
import {
  isGitInternal,
  type OnProgress,
  parentOf,
  permissionBits,
  type ReadonlyTree,
  sameEntry,
  stepsTo,
} from "../tree.ts";
import { type Filter, FilterWalker } from "./filter-walker.ts";
import { Moves } from "./moves.ts";
import { readChanged } from "./read-changed.ts";
import { checkPathLength, tooLarge } from "./size-limit.ts";
import { type Visitor, Walker } from "./walker.ts";
import { Watcher } from "./watcher.ts";
import { readWorkspaceFile, workspaceFilePath } from "./workspace-file.ts";

export interface TrackerOptions {
  root: string;
  /** The last committed checkpoint, or an empty tree. It is not modified. */
  tree: ReadonlyTree;
  /** The root under which `tree` is stored. An empty tree needs none. */
  treeRoot?: string | undefined;
  blobs: PackStore;
  /** Reads the pages of trees from `blobs`. Pass one to share its cache. */
  reader?: TreeReader | undefined;
  /** Decides what is held, in place of git's rules and the workspace's file. */
  include?: Filter | undefined;
  /** Git directories are passed over. */
  withoutGit?: boolean | undefined;
  /**
   * Nothing outside the root is read, whatever its links and repositories name, even while a command changes them. For
   * files whose owner may not see the rest of this machine. Linux only.
   */
  isSealed?: boolean | undefined;
  /** Hears of each top-most path that is not held. */
  onSkipped?: Visitor["skipped"];
  /** Limits below those of a workspace. */
  maxBytes?: number | undefined;
  maxFiles?: number | undefined;
  /** Absolute paths that no checkpoint holds, such as Baton's home. */
  neverCopy?: readonly string[] | undefined;
  /** Where repositories that can't travel as they are get rebuilt. The default is a temporary directory. */
  cacheDir?: string | undefined;
  onProgress?: OnProgress | undefined;
}

export interface Checkpoint {
  /** The roots of the tree before and after the changes. */
  base: string;
  root: string;
  changes: Changes;
  /** New chunks that were not uploaded, and must be stored with the root. */
  pack: Uint8Array;
  /** All new content, uploaded or not. */
  sentBytes: number;
  /** Files that are stored in an earlier version, or not at all: they never held still, or are ignored and unreadable. */
  stalePaths: string[];
}

/** The only paths written since the last checkpoint, or `command` if those are whatever a finished command wrote. */
export type Changed = readonly string[] | "command";

/** What names and stamps tell, before any content is read. */
interface Survey {
  changes: { changed: CompactTree; removed: string[] };
  /** The size of each path seen. */
  sizes: PathMap<number>;
  toRead: PathMap<Source>;
  stale: string[];
}

class TooManyFiles extends Error {}

/** A table of paths is replaced when those that are gone outnumber the others by this much. */
const maxGonePaths = 10_000;
/** More paths than this take so much memory that the packs under way must be smaller. */
const manyPaths = 50_000;

/** Takes a workspace's checkpoints, each as the changes since the one before. */
export class Tracker {
  readonly #options: Omit<TrackerOptions, "tree">;
  readonly #tree: CompactTree;
  readonly #stamps: PathMap<Stamp>;
  readonly #reader: TreeReader;
  readonly #moves: Moves;
  readonly #maxBytes: number;
  readonly #maxFiles: number;
  #root: string;
  #bytes = 0;
  /** The size of the table of paths after its first scan, which adds those that git tracks. */
  #scannedPaths: number | undefined;
  #walker: Walker | FilterWalker | undefined;
  #watcher: Watcher | undefined;
  /** When the last scan began. */
  #scannedMs: number | undefined;
  #mustScan = true;
  #queue: Promise<unknown> = Promise.resolve();

  /** `stamps` vouch for files that are known to match the tree, and `moves` knows their inodes. */
  constructor({ tree, ...options }: TrackerOptions, stamps?: PathMap<Stamp>, moves?: Moves) {
    this.#options = options;
    this.#tree = compactTree(tree);
    this.#stamps = stamps ?? new PathMap(stampCodec, this.#tree.paths);
    this.#moves = moves ?? new Moves(this.#tree.paths);
    this.#reader = options.reader ?? new TreeReader((hashes) => readChunks(options.blobs, hashes));
    this.#maxBytes = options.maxBytes ?? limits.maxWorkspaceBytes;
    this.#maxFiles = options.maxFiles ?? limits.maxWorkspaceFiles;
    this.#root = options.treeRoot ?? emptyRoot;
    assert(this.#root !== emptyRoot || tree.size === 0, "A tree that has entries comes with its root.");
    for (const { size } of tree.values()) this.#bytes += size;
  }

  get treeRoot(): string {
    return this.#root;
  }

  /** What the files that match the tree looked like. */
  get stamps(): ReadonlyMap<string, Stamp> {
    return this.#stamps;
  }

  /** The size of the tree's files together. */
  get bytes(): number {
    return this.#bytes;
  }

  /** How many paths it remembers, which its memory grows with. */
  get knownPaths(): number {
    return this.#tree.paths.size;
  }

  get tree(): ReadonlyTree {
    return this.#tree;
  }

  /** Without `changed`, the whole workspace is scanned. */
  checkpoint(changed?: Changed): Promise<Checkpoint> {
    const result = this.#queue.then(() => this.#take(changed));
    this.#queue = result.then(
      () => undefined,
      () => undefined,
    );
    return result;
  }

  async #take(changed: Changed | undefined): Promise<Checkpoint> {
    this.#forgetGonePaths();
    // Events are taken before a scan too, so that those from during it are left for the next checkpoint.
    const watched = typeof changed === "object" ? undefined : this.#watcher?.changes();
    const isScanDue = performance.now() - (this.#scannedMs ?? 0) > limits.watcher.scanEveryMs;
    const reported = this.#mustScan ? undefined : changed !== "command" ? changed : isScanDue ? undefined : watched;
    const pacer = new Pacer();
    const startMs = Date.now();
    this.#mustScan = true;
    try {
      const walker = this.#walker ?? walkerFor({ ...this.#options, tree: this.#tree });
      this.#walker = walker;
      const revisited =
        reported && walker instanceof Walker
          ? await this.#revisit(walker, reported, changed === "command", pacer)
          : undefined;
      if (!revisited && changed === "command" && walker instanceof Walker) await this.#startWatching(walker);
      const survey = await this.#withMoved(walker, revisited ?? (await this.#scan(walker, pacer)), pacer);
      const checkpoint = await this.#read(survey, pacer);
      this.#moves.settle(startMs, checkpoint.changes.removed);
      this.#mustScan = checkpoint.stalePaths.length > 0;
      return checkpoint;
    } catch (error) {
      throw explain(error, "Can't take a checkpoint", "Fix its permissions, or list it in .gitignore.");
    }
  }

  /** Keeps a long session that makes and removes many names from growing for ever. It costs a scan. */
  #forgetGonePaths(): void {
    if (this.#scannedMs === undefined) return;
    this.#scannedPaths ??= this.#tree.paths.size;
    if (this.#tree.paths.size <= 2 * Math.max(this.#scannedPaths, this.#tree.size) + maxGonePaths) return;
    const paths = new StringTable();
    for (const known of [this.#tree, this.#stamps, this.#moves]) known.moveTo(paths);
    this.#watcher?.close();
    this.#walker = this.#watcher = this.#scannedMs = this.#scannedPaths = undefined;
    this.#mustScan = true;
  }

  /** Setting the watches costs more than a scan, so a session with one command is spared it. */
  async #startWatching({ root }: Walker): Promise<void> {
    if (this.#watcher?.isOpen || this.#scannedMs === undefined || this.#tree.size < limits.watcher.fromFiles) return;
    this.#watcher = await Watcher.open(root, this.#tree);
  }

  /** Scans again if a path that seems deleted was moved to an ignored name. */
  async #withMoved(walker: Walker | FilterWalker, survey: Survey, pacer: Pacer): Promise<Survey> {
    if (!(walker instanceof Walker)) return survey;
    const moved = await this.#moves.find(walker, survey.changes.removed, pacer);
    const isHidden = (path: string): boolean => !survey.sizes.has(path) && !this.#tree.has(path);
    return [...moved].some(isHidden) ? this.#scan(walker, pacer, moved) : survey;
  }

  async #scan(walker: Walker | FilterWalker, pacer: Pacer, moved?: ReadonlySet<string>): Promise<Survey> {
    const { survey, visitor } = this.#survey(walker.root, pacer, true);
    this.#scannedMs = performance.now();
    this.#moves.forgetSkipped();
    try {
      await walker.walk(
        visitor,
        this.#options.include ? [] : (await readWorkspaceFile(walker.root, visitor.within)).carry,
        moved,
      );
    } catch (error) {
      throw error instanceof TooManyFiles ? await tooLarge(survey.sizes, pacer) : error;
    }
    if (!fits(survey, this.#maxBytes)) this.#passOverIgnored(survey);
    if (!fits(survey, this.#maxBytes)) throw await tooLarge(survey.sizes, pacer);
    await pacer.each(this.#tree.keys(), (path) => {
      if (!survey.sizes.has(path)) survey.changes.removed.push(path);
    });
    return survey;
  }

  /** Ignoring a file that has outgrown the limit keeps its earlier version. Dropping it would pass for a deletion. */
  #passOverIgnored(survey: Survey): void {
    for (const { path, ignored } of survey.toRead.values()) {
      if (!ignored) continue;
      survey.toRead.delete(path);
      survey.stale.push(path);
      survey.sizes.set(path, this.#tree.get(path)?.size ?? 0);
    }
  }

  /** Looks at the reported paths alone. Undefined if a write may have had effects elsewhere, which takes a scan. */
  async #revisit(
    walker: Walker,
    reported: readonly string[],
    isWatched: boolean,
    pacer: Pacer,
  ): Promise<Survey | undefined> {
    const { survey, visitor } = this.#survey(walker.root, pacer, false);
    const visited = new Set<string>();
    for (const name of reported) {
      const { root } = this.#options;
      const written = pathInside(walker.root, resolve(walker.root, name)) ?? pathInside(root, resolve(root, name));
      if (!written || changesRules(written) || needsNeighbours(written)) return undefined;
      // New directories are walked from the top-most one.
      const path = stepsTo(written).find((step) => !this.#tree.has(step) || !walker.knows(step));
      if (path === undefined) return undefined;
      if (visited.has(path)) continue;
      visited.add(path);
      if (pacer.due) await pacer.rest();
      const stats = lstat(`${walker.root}/${path}`);
      const known = this.#tree.get(path);
      if (known?.kind === "directory" || !walker.knows(parentOf(path)) || walker.neverCopy.has(path)) return undefined;
      // Only the watcher also reports a file's other names, and what a link leads to.
      const isPlain = stats?.isFile() ? isWatched || stats.nlink === 1 : stats?.isDirectory() && !known;
      if (stats ? !isPlain : !isWatched) return undefined;
      if (stats) await walker.revisit(visitor, path, stats);
      else if (known) survey.changes.removed.push(path);
    }
    let bytes = this.#bytes;
    for (const [path, size] of survey.sizes) bytes += size - (this.#tree.get(path)?.size ?? 0);
    const paths = this.#tree.size + survey.sizes.size;
    return bytes <= this.#maxBytes && paths <= this.#maxFiles ? survey : undefined;
  }

  #survey(root: string, pacer: Pacer, trustStamps: boolean): { survey: Survey; visitor: Visitor } {
    const { paths } = this.#tree;
    const within = this.#options.isSealed ? realPath(this.#options.root) : undefined;
    const survey: Survey = {
      changes: { changed: new PathMap(entryCodec, paths), removed: [] },
      sizes: new PathMap(numberCodec, paths),
      toRead: new PathMap(sourceCodec(root, within), paths),
      stale: [],
    };
    const entering = (source: Source, stats: Stats): void => void this.#watcher?.watch(source, stats);
    const found = (source: Source, seen: Stats): void => {
      // The file may have changed between the walker's look and its watch.
      const stats = (!seen.isDirectory() && this.#watcher?.watch(source, seen) && lstat(source.absolute)) || seen;
      const known = this.#tree.get(source.path);
      if (!known) checkPathLength(source.path);
      this.#moves.noteHeld(source.path, stats);
      const isFile = stats.isFile();
      survey.sizes.set(source.path, isFile ? stats.size : 0);
      if (trustStamps && survey.sizes.size > this.#maxFiles) throw new TooManyFiles();
      if (isFile) {
        const alike = known?.size === stats.size && known.mode === (stats.mode & permissionBits);
        if (trustStamps && alike && sameStamp(this.#stamps.get(source.path), stats)) return;
        survey.toRead.set(source.path, within ? { ...source, within } : source);
        if (survey.toRead.size === limits.fileThreads.fromFiles) startThreads("reading");
        return;
      }
      const entry = readOther(source, stats)?.entry;
      if (!entry) survey.sizes.delete(source.path);
      else if (!sameEntry(known, entry)) survey.changes.changed.set(entry.path, entry);
    };
    const skipped: Visitor["skipped"] = (path, stats) => {
      this.#moves.noteSkipped(path);
      this.#options.onSkipped?.(path, stats);
    };
    return {
      survey,
      visitor: { pacer, entering, found, skipped, within, withoutGit: this.#options.withoutGit },
    };
  }

  async #read({ changes, sizes, toRead, stale }: Survey, pacer: Pacer): Promise<Checkpoint> {
    const upload = new Upload(this.#options.blobs, limits.packBytes / (this.knownPaths > manyPaths ? 2 : 1));
    let [doneBytes, totalBytes] = [0, 0];
    // The store has whatever the tree names. The earlier versions of these paths are where to look for it.
    const stored = new StringTable();
    const noteStored = (path: string): void => {
      for (const hash of this.#tree.get(path)?.chunks ?? []) stored.add(hash);
    };
    await pacer.each(changes.removed, noteStored);
    await pacer.each(toRead.keys(), (path) => {
      totalBytes += sizes.get(path) ?? 0;
      noteStored(path);
    });
    const onChunk = async (hash: string, bytes: Uint8Array): Promise<void> => {
      if (!stored.has(hash)) await upload.add({ hash, bytes });
      doneBytes += bytes.length;
      if (doneBytes < totalBytes) this.#options.onProgress?.(doneBytes, totalBytes);
    };
    const readings = await readChanged(toRead, sizes, pacer, onChunk);
    stale.push(...readings.stale);
    // What the read found overrules the survey: a database's journal comes and goes.
    changes.removed = changes.removed.filter((path) => !readings.byPath.has(path) && !stale.includes(path));
    await pacer.each(readings.byPath, ([path, reading]) => {
      const known = this.#tree.get(path);
      if (reading && !sameEntry(known, reading.entry)) changes.changed.set(path, reading.entry);
      if (!reading && known) changes.removed.push(path);
    });
    const base = this.#root;
    const root = await updateTree(this.#reader, base, changes, async (page) => {
      await upload.addPage(page);
      if (pacer.due) await pacer.rest();
    });
    const pack = await upload.finish(limits.inlineBlobBytes);
    if (totalBytes > 0) this.#options.onProgress?.(totalBytes, totalBytes);

    // Nothing can fail from here on.
    this.#root = root;
    await pacer.each(changes.removed, (path) => this.#set(path, undefined));
    await pacer.each(changes.changed.values(), (entry) => this.#set(entry.path, entry));
    await pacer.each(readings.byPath, ([path, reading]) =>
      reading?.stamp ? this.#stamps.set(path, reading.stamp) : this.#stamps.delete(path),
    );
    const stalePaths = stale.filter((path) => sizes.has(path));
    return { base, root, changes, pack, sentBytes: upload.sentBytes, stalePaths };
  }

  #set(path: string, entry: FileEntry | undefined): void {
    this.#bytes += (entry?.size ?? 0) - (this.#tree.get(path)?.size ?? 0);
    this.#stamps.delete(path);
    if (entry) this.#tree.set(path, entry);
    else this.#tree.delete(path);
  }
}

export function walkerFor({
  root,
  tree,
  include,
  neverCopy = [],
  cacheDir,
}: TrackerOptions & { tree: CompactTree }): Walker | FilterWalker {
  return include ? new FilterWalker(root, include) : new Walker(root, neverCopy, tree, cacheDir);
}

function fits({ sizes }: Survey, maxBytes: number): boolean {
  let bytes = 0;
  for (const size of sizes.values()) bytes += size;
  return bytes <= maxBytes;
}

/** Only a scan can tell a bare repository, whose config loses its credentials, or find a journal's database. */
function needsNeighbours(path: string): boolean {
  return /(^|\/)(config|HEAD|objects)$/.test(path) || databaseOf(path) !== undefined;
}

/** Whether this path has a say in which others a checkpoint holds. */
export function changesRules(path: string): boolean {
  return /(^|\/)\.gitignore$/.test(path) || path === workspaceFilePath || isGitInternal(path);
}
