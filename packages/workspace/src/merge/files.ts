import { readFileSync, unlinkSync } from "node:fs";
import { StringTable } from "@baton/packs";
import { type FileEntry, hasCode, limits } from "@baton/protocol";
import { downloadWhole } from "../content/download.ts";
import { Staging } from "../content/staging.ts";
import { lstat } from "../disk/disk.ts";
import { Pacer } from "../disk/pacer.ts";
import { databaseOf, isDatabase, journalSuffixes } from "../disk/sqlite.ts";
import { childOf, isWithin, type OnProgress, parentOf, type ReadonlyTree, sameContent, sameEntry } from "../tree.ts";
import { ConflictCopies } from "./conflict-copies.ts";
import type { Conflict, MergeContext } from "./context.ts";
import { bothChanged, decide } from "./decide.ts";
import type { Content, Destination } from "./destination.ts";
import { mergeLines } from "./lines.ts";

export interface FileReport {
  /** Now the agent's version. */
  written: string[];
  deleted: string[];
  /** Now holding the edits of both sides. */
  merged: string[];
  conflicts: Conflict[];
  /** Directories that the agent removed, and that stay for what else they hold. Absent if there are none. */
  stayed?: string[];
}

/** Threads that write into one directory wait for each other. */
const stagedPerDirectory = 256;
const stagedName = (number: number): string => `${Math.floor(number / stagedPerDirectory)}/${number}`;

function* filesAt(tree: ReadonlyTree, paths: readonly string[]): Generator<FileEntry> {
  for (const path of paths) {
    const entry = tree.get(path);
    if (entry?.kind === "file") yield entry;
  }
}

/** The three-way merge of everything but git's own files. */
export class FileMerge {
  readonly #context: MergeContext;
  readonly #destination: Destination;
  readonly #conflictCopies: ConflictCopies;
  readonly #report: FileReport = { written: [], deleted: [], merged: [], conflicts: [] };
  /** Files are staged under numbers, since this disk may not tell their names apart. */
  readonly #numbers = new StringTable();
  /** Where the agent's version of a file is. */
  #stagedAt: (path: string) => string = () => "";

  constructor(context: MergeContext) {
    this.#context = context;
    this.#destination = context.destination;
    this.#conflictCopies = new ConflictCopies(context, (entry) => this.#contentOf(entry, entry.mode));
  }

  /** `paths` are those at which the agent's tree differs from the base, parents first. */
  async run(paths: readonly string[]): Promise<FileReport> {
    const { base, theirs, blobs, scratchDir, onProgress } = this.#context;
    const isDirectory = (entry: FileEntry | undefined): boolean => entry?.kind === "directory";
    const leaves = (path: string): boolean =>
      !theirs.has(path) || isDirectory(theirs.get(path)) !== isDirectory(base.get(path));

    return Staging.with(scratchDir, blobs, async (staging) => {
      this.#stagedAt = (path): string => staging.at(stagedName(this.#numbers.add(path)));
      // Content comes first, so that a lost connection seldom leaves a merge half done.
      await this.#stage(staging, filesAt(theirs, paths), onProgress);
      const contested = await this.#putDatabasesBeside(staging, paths);
      // Removals go next: on a disk that ignores case, a renamed file has its old name in its way.
      for (const path of paths.toReversed()) {
        const entry = base.get(path);
        if (entry && leaves(path) && !contested.has(path)) await this.#remove(entry);
      }
      for (const path of paths) {
        const entry = theirs.get(path);
        if (!entry || contested.has(path)) continue;
        const before = leaves(path) ? undefined : base.get(path);
        await (isDirectory(entry) ? this.#bringDirectory(before, entry) : this.#bringFile(before, entry));
        // Removing a file costs far more once the system has written it to the disk.
        if (entry.kind === "file" && !this.#destination.dryRun) unlinkSync(this.#stagedAt(path));
      }
      this.#report.deleted.reverse();
      return this.#report;
    });
  }

  /** Fetches the agent's version of those that are not staged yet. */
  async #stage(staging: Staging, entries: Iterable<FileEntry>, onProgress?: OnProgress): Promise<void> {
    if (this.#destination.dryRun) return;
    const numbers = this.#numbers;
    function* unstaged(): Generator<FileEntry> {
      for (const entry of entries) {
        if (!numbers.has(entry.path)) yield { ...entry, path: stagedName(numbers.add(entry.path)) };
      }
    }
    await staging.fetch(unstaged(), onProgress);
  }

  async #remove(base: FileEntry): Promise<void> {
    const { path } = base;
    if (base.kind === "directory") {
      await this.#removeGitFile(path);
      if (this.#destination.removeIfEmpty(path)) return;
      this.#report.stayed = [path, ...(this.#report.stayed ?? []).filter((inner) => !isWithin(path, inner))];
      return;
    }
    const ours = await this.#destination.look(path);
    if (!ours) return;
    if (sameEntry(ours, base) && (await this.#destination.replace(path, ours, undefined))) {
      this.#report.deleted.push(path);
    } else if (!this.#context.theirs.has(path)) {
      this.#report.conflicts.push({ path, reason: changedAndDeleted });
    }
  }

  /** A removed submodule's `.git` only points to its repository, which stays. Left alone, `git add` would add it again. */
  async #removeGitFile(directory: string): Promise<void> {
    const path = childOf(directory, ".git");
    const base = this.#context.base.get(path);
    if (base?.kind !== "file" || this.#destination.namesIn(directory).length !== 1) return;
    const ours = await this.#destination.look(path);
    if (sameContent(ours, base)) await this.#destination.replace(path, ours, undefined);
  }

  async #bringDirectory(base: FileEntry | undefined, { path, mode }: FileEntry): Promise<void> {
    if (base) {
      const ours = await this.#destination.look(path);
      if (sameEntry(ours, base)) this.#destination.chmod(path, mode | 0o700);
      return;
    }
    const place = this.#conflictCopies.makeWayTo(path);
    if (place !== path) this.#report.conflicts.push({ path, reason: inTheWay, theirsPath: place });
  }

  async #bringFile(base: FileEntry | undefined, theirs: FileEntry): Promise<void> {
    const { path } = theirs;
    // Each further round means that the user saved the file while it was being merged.
    for (let round = 0; round < limits.maxFileReads; round++) {
      const ours = await this.#destination.look(path);
      const decision = decide(base, ours, theirs);
      if (decision.action === "keep") return;
      if (decision.action === "conflict") return this.#putBeside(theirs, decision.reason);
      // The base holds edits that never reached the user's file, so merging only the newer ones would hide them.
      const open = this.#context.openConflicts?.find((conflict) => conflict.path === path && conflict.theirsPath);
      if (open && decision.action === "merge") return this.#putBeside(theirs, open.reason);
      if (this.#conflictCopies.makeWayTo(parentOf(path)) !== parentOf(path)) return this.#putBeside(theirs, inTheWay);
      const { action, mode } = decision;
      let content = action === "take" ? this.#contentOf(theirs, mode) : { mode, source: this.#destination.at(path) };
      if (action === "merge" && base) {
        const current = readFileSync(this.#destination.at(path));
        const source = await this.#mergeText(base, current, theirs);
        if (!source) return this.#putBeside(theirs, bothChanged);
        if (source.equals(current) && mode === ours?.mode) return;
        content = { mode, source };
      }
      if (await this.#destination.replace(path, ours, content)) {
        this.#report[action === "merge" ? "merged" : "written"].push(path);
        return;
      }
    }
    await this.#putBeside(theirs, "it kept changing during the merge");
  }

  async #mergeText(base: FileEntry, ours: Buffer, theirs: FileEntry): Promise<Buffer | undefined> {
    const versions: Buffer[] = [];
    try {
      for await (const [, bytes] of downloadWhole([base, theirs], this.#context.blobs))
        versions.push(Buffer.from(bytes));
    } catch (error) {
      // The cluster doesn't keep the content of a base that only this machine remembers.
      if (!hasCode(error, "not_found")) throw error;
    }
    const [before, after] = versions;
    return before && after && mergeLines(before, ours, after);
  }

  /**
   * A SQLite database and its journals count as one file, since a journal applied to another version destroys it. Where
   * both sides changed one, the agent's goes beside the user's. Returns the paths that are settled.
   */
  async #putDatabasesBeside(staging: Staging, paths: readonly string[]): Promise<Set<string>> {
    const { base, theirs } = this.#context;
    const settled = new Set<string>();
    const seen = new StringTable();
    const pacer = new Pacer();
    for (const changed of paths) {
      const path = databaseOf(changed) ?? changed;
      if (seen.has(path)) continue;
      seen.add(path);
      if (pacer.due) await pacer.rest();
      if (!lstat(this.#destination.at(path))?.isFile()) continue;
      const files = ["", ...journalSuffixes].map((suffix) => path + suffix);
      const hasJournal = files.slice(1).some((file) => theirs.has(file) || lstat(this.#destination.at(file)));
      if (!hasJournal || this.#destination.kindOf(path) !== "other" || !isDatabase(this.#destination.at(path)))
        continue;
      const ours = await Promise.all(files.map((file) => this.#destination.look(file)));
      // An interrupted pull leaves some of the files at the agent's version.
      const isTheirs = (file: string, at: number): boolean => sameContent(ours[at], theirs.get(file));
      if (files.every((file, at) => sameContent(ours[at], base.get(file)) || (ours[at] && isTheirs(file, at))))
        continue;
      for (const file of files) settled.add(file);
      if (files.every(isTheirs)) continue;
      const entries = files.flatMap((file) => theirs.get(file) ?? []);
      if (entries.length === 0) this.#report.conflicts.push({ path, reason: changedAndDeleted });
      else {
        await this.#stage(staging, entries);
        await this.#putBeside(entries[0] as FileEntry, bothChanged, files.slice(1));
      }
    }
    return settled;
  }

  async #putBeside(theirs: FileEntry, reason: string, journals: readonly string[] = []): Promise<void> {
    const theirsPath = await this.#conflictCopies.put(theirs.path, journals);
    this.#report.conflicts.push({ path: theirs.path, reason, theirsPath });
  }

  #contentOf({ kind, path, target }: FileEntry, mode: number): Content {
    return kind === "symlink" ? { target } : { mode, source: this.#stagedAt(path) };
  }
}

const changedAndDeleted = "you changed it and the agent deleted it";
const inTheWay = "you have a file or link where the agent has a directory";
