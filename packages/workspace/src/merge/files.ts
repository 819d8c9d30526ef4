import { readFileSync } from "node:fs";
import { basename } from "node:path";
import { type BlobStore, type FileEntry, limits } from "@baton/protocol";
import { downloadWhole } from "../content/download.ts";
import { childOf, type OnProgress, parentOf, type ReadonlyTree, sameContent, sameEntry, stepsTo } from "../tree.ts";
import { bothChanged, decide } from "./decide.ts";
import type { Content, Destination } from "./destination.ts";
import { mergeLines } from "./lines.ts";
import { Staging } from "./staging.ts";

export interface Conflict {
  path: string;
  /** Completes "Kept your version: …". */
  reason: string;
  /** Where the agent's version is. Absent if the agent deleted the file. */
  theirsPath?: string;
}

export interface FileReport {
  /** Now the agent's version. */
  written: string[];
  deleted: string[];
  /** Now holding the edits of both sides. */
  merged: string[];
  conflicts: Conflict[];
}

export interface MergeContext {
  base: ReadonlyTree;
  theirs: ReadonlyTree;
  blobs: BlobStore;
  destination: Destination;
  /** Where temporary directories go. */
  scratchDir: string;
  onProgress?: OnProgress | undefined;
}

/** Leaves room for the suffix within the 255 bytes that file systems allow a name. */
const maxBesideNameBytes = 230;

/** The three-way merge of everything but git's own files. */
export class FileMerge {
  readonly #context: MergeContext;
  readonly #destination: Destination;
  readonly #report: FileReport = { written: [], deleted: [], merged: [], conflicts: [] };
  /** The agent's version of each file, as a path in the staging directory. */
  readonly #staged = new Map<string, string>();

  constructor(context: MergeContext) {
    this.#context = context;
    this.#destination = context.destination;
  }

  /** `paths` are those at which the agent's tree differs from the base, parents first. */
  async run(paths: readonly string[]): Promise<FileReport> {
    const { base, theirs, blobs, scratchDir, onProgress } = this.#context;
    const isDirectory = (entry: FileEntry | undefined): boolean => entry?.kind === "directory";
    const leaves = (path: string): boolean =>
      !theirs.has(path) || isDirectory(theirs.get(path)) !== isDirectory(base.get(path));
    const leaving = paths.filter(leaves).flatMap((path) => base.get(path) ?? []);
    const arriving = paths.flatMap((path) => theirs.get(path) ?? []);

    return Staging.with(scratchDir, blobs, async (staging) => {
      // Content comes first, so that a lost connection seldom leaves a merge half done.
      const files = arriving.filter((entry) => entry.kind === "file" && !this.#destination.dryRun);
      for (const [index, { path }] of files.entries()) this.#staged.set(path, staging.at(String(index)));
      await staging.fetch(
        files.map((file, index) => ({ ...file, path: String(index) })),
        onProgress,
      );
      // Removals go next: on a disk that ignores case, a renamed file has its old name in its way.
      for (const entry of leaving.reverse()) await this.#remove(entry);
      for (const entry of arriving) {
        const before = leaves(entry.path) ? undefined : base.get(entry.path);
        await (isDirectory(entry) ? this.#bringDirectory(before, entry) : this.#bringFile(before, entry));
      }
      this.#report.deleted.reverse();
      return this.#report;
    });
  }

  async #remove(base: FileEntry): Promise<void> {
    const { path } = base;
    if (base.kind === "directory") return this.#destination.removeIfEmpty(path);
    const ours = await this.#destination.look(path);
    if (!ours) return;
    if (sameEntry(ours, base) && (await this.#destination.replace(path, ours, undefined))) {
      this.#report.deleted.push(path);
    } else if (!this.#context.theirs.has(path)) {
      this.#report.conflicts.push({ path, reason: "you changed it and the agent deleted it" });
    }
  }

  async #bringDirectory(base: FileEntry | undefined, { path, mode }: FileEntry): Promise<void> {
    if (base) {
      const ours = await this.#destination.look(path);
      if (sameEntry(ours, base)) this.#destination.chmod(path, mode | 0o700);
      return;
    }
    const place = this.#makeWayTo(path);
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
      if (this.#makeWayTo(parentOf(path)) !== parentOf(path)) return this.#putBeside(theirs, inTheWay);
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
    for await (const [, bytes] of downloadWhole([base, theirs], this.#context.blobs)) versions.push(Buffer.from(bytes));
    const [before, after] = versions;
    return before && after && mergeLines(before, ours, after);
  }

  /** Puts the agent's version under the first name that is free, or that holds it already. */
  async #putBeside(theirs: FileEntry, reason: string): Promise<void> {
    const { path } = theirs;
    const wanted = childOf(this.#makeWayTo(parentOf(path)), basename(path));
    for (let attempt = wanted === path ? 1 : 0; ; attempt++) {
      const theirsPath = besideName(wanted, attempt);
      const there = await this.#destination.look(theirsPath);
      const placed = there
        ? sameContent(there, theirs)
        : await this.#destination.replace(theirsPath, undefined, this.#contentOf(theirs, theirs.mode));
      if (!placed) continue;
      this.#report.conflicts.push({ path, reason, theirsPath });
      return;
    }
  }

  /** Makes a directory and those above it. Where a file or link of the user's is in the way, it goes on beside that. */
  #makeWayTo(directory: string): string {
    if (this.#destination.kindOf(directory) === "directory") return directory;
    let place = "";
    for (const step of stepsTo(directory)) {
      const wanted = childOf(place, basename(step));
      place = wanted;
      for (let attempt = 1; this.#destination.kindOf(place) === "other"; attempt++) place = besideName(wanted, attempt);
      if (this.#destination.kindOf(place) === "absent") {
        this.#destination.makeDirectory(place, this.#context.theirs.get(step)?.mode ?? 0);
      }
    }
    return place;
  }

  #contentOf({ kind, path, target }: FileEntry, mode: number): Content {
    return kind === "symlink" ? { target } : { mode, source: this.#staged.get(path) ?? "" };
  }
}

const inTheWay = "you have a file or link where the agent has a directory";

function besideName(path: string, attempt: number): string {
  if (attempt === 0) return path;
  const name = Buffer.from(basename(path)).toString("utf8", 0, maxBesideNameBytes);
  return childOf(parentOf(path), `${name}.baton-theirs${attempt > 1 ? `-${attempt}` : ""}`);
}
