import { createHash } from "node:crypto";
import type { BlobStore, FileEntry, RewindPlan_File, TreeStep } from "@baton/protocol";
import { downloadWhole } from "./content/download.ts";
import { mayBeText } from "./content/text.ts";
import { type BringBackOptions, type BringBackReport, bringBack } from "./merge/bring-back.ts";
import { mergeLines } from "./merge/lines.ts";
import {
  differingPaths,
  directoryEntry,
  isGitInternal,
  parentOf,
  type ReadonlyTree,
  sameContent,
  sameEntry,
  stepsTo,
  type Tree,
} from "./tree.ts";

export interface PathChange {
  from: FileEntry | undefined;
  to: FileEntry | undefined;
}

/** Gives a step's two trees. It may leave out entries that they share. */
type ReadStep = (step: TreeStep) => Promise<[from: ReadonlyTree, to: ReadonlyTree]>;

/** For each path outside git's own, its change in each step that touches it. */
export async function changesAlong(steps: readonly TreeStep[], readStep: ReadStep): Promise<Map<string, PathChange[]>> {
  const changes = new Map<string, PathChange[]>();
  for (const step of steps) {
    const [from, to] = await readStep(step);
    for (const path of differingPaths(from, to)) {
      if (!isGitInternal(path))
        changes.set(path, [...(changes.get(path) ?? []), { from: from.get(path), to: to.get(path) }]);
    }
  }
  return changes;
}

/** The files and links that end up different, in order of path. */
export function netChanges(changes: ReadonlyMap<string, PathChange[]>): RewindPlan_File[] {
  const unlessDirectory = (entry?: FileEntry): FileEntry | undefined =>
    entry?.kind === "directory" ? undefined : entry;
  return [...changes.keys()].sort().flatMap((path) => {
    const all = changes.get(path) ?? [];
    const [from, to] = [all[0]?.from, all.at(-1)?.to].map(unlessDirectory);
    // If the user edited it between two steps, the steps don't cancel out even where the ends are alike.
    const isUnbroken = all.every((change, index) => index === 0 || sameEntry(all[index - 1]?.to, change.from));
    if (sameEntry(from, to) && (isUnbroken || !from)) return [];
    return { path, change: !from ? "added" : !to ? "deleted" : "modified" };
  });
}

/** Stored content, and the files that merging makes. */
class MergedBlobs implements BlobStore {
  readonly #stored: BlobStore;
  readonly #merged = new Map<string, Uint8Array>();

  constructor(stored: BlobStore) {
    this.#stored = stored;
  }

  async put(blobs: readonly { hash: string; bytes: Uint8Array }[]): Promise<void> {
    for (const { hash, bytes } of blobs) this.#merged.set(hash, bytes);
  }

  async get(hashes: readonly string[]): Promise<Uint8Array[]> {
    const wanted = hashes.filter((hash) => !this.#merged.has(hash));
    const stored = wanted.length > 0 ? await this.#stored.get(wanted) : [];
    let next = 0;
    return hashes.map((hash) => this.#merged.get(hash) ?? (stored[next++] as Uint8Array));
  }
}

/** Makes a change to a file that the user has edited since `from`. Undefined if the two can't both stand. */
async function mergeChange(
  file: FileEntry | undefined,
  { from, to }: PathChange,
  blobs: BlobStore,
): Promise<FileEntry | undefined> {
  if (!file || !from || !to || ![file, from, to].every(mayBeText)) return undefined;
  const texts: Buffer[] = [];
  for await (const [, bytes] of downloadWhole([from, file, to], blobs)) texts.push(Buffer.from(bytes));
  const bytes = await mergeLines(...(texts as [Buffer, Buffer, Buffer]));
  if (!bytes) return undefined;
  const hash = createHash("sha256").update(bytes).digest("hex");
  await blobs.put([{ hash, bytes }]);
  return { ...file, size: bytes.length, chunks: bytes.length > 0 ? [hash] : [] };
}

/** Where a path's changes lead. `isStuck` if one of them clashes with what the user did between two turns. */
async function follow(
  changes: readonly PathChange[],
  blobs: BlobStore,
): Promise<{ entry?: FileEntry; isStuck: boolean }> {
  let entry = changes[0]?.from;
  for (const change of changes) {
    if (sameContent(entry, change.from) || sameContent(entry, change.to)) entry = change.to;
    else if (!sameContent(change.from, change.to)) {
      const merged = await mergeChange(entry, change, blobs);
      if (!merged) return { entry, isStuck: true };
      entry = merged;
    }
  }
  return { entry, isStuck: false };
}

/** A tree must have the directories of its entries. Those that no step touches are put in both, and so stay as they are. */
function addDirectories(trees: Tree[]): void {
  const parents = new Set(trees.flatMap((tree) => [...tree.keys()].map(parentOf)));
  const untouched = [...parents].flatMap(stepsTo).filter((path) => trees.every((tree) => !tree.has(path)));
  for (const tree of trees) {
    const needed = [...tree.keys()].flatMap((path) => stepsTo(parentOf(path)));
    for (const path of [...untouched, ...needed]) {
      if (tree.get(path)?.kind !== "directory") tree.set(path, directoryEntry(path, 0o755));
    }
  }
}

export interface RewindOptions extends Omit<BringBackOptions, "base" | "theirs"> {
  steps: readonly TreeStep[];
  readStep: ReadStep;
}

/**
 * Makes the steps' changes in a user's directory, by the rules of a pull. They are first joined into one merge, so
 * that running it again after an interruption finishes the job.
 */
export async function rewindDirectory({ steps, readStep, ...options }: RewindOptions): Promise<BringBackReport> {
  const blobs = new MergedBlobs(options.blobs);
  const [base, theirs]: [Tree, Tree] = [new Map(), new Map()];
  const stuck: string[] = [];
  for (const [path, changes] of await changesAlong(steps, readStep)) {
    const { entry, isStuck } = await follow(changes, blobs);
    const now = changes[0]?.from;
    if (now) base.set(path, now);
    if (entry) theirs.set(path, entry);
    if (isStuck) stuck.push(path);
  }
  addDirectories([base, theirs]);
  const report = await bringBack({ ...options, base, theirs, blobs });
  const clashes = stuck
    .filter((path) => !report.conflicts.some((conflict) => conflict.path === path))
    .map((path) => ({ path, reason: "between two turns you changed what the agent had changed" }));
  return { ...report, conflicts: [...report.conflicts, ...clashes] };
}
