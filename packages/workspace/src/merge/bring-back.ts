import { mkdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { BatonError, type BlobStore } from "@baton/protocol";
import { Staging } from "../content/staging.ts";
import { explain, lstat, pathInside, realPath } from "../disk/disk.ts";
import { Keep } from "../disk/keep.ts";
import { Pacer } from "../disk/pacer.ts";
import { openRepository } from "../git/repository.ts";
import { checkEntry, differingPaths, isGitInternal, isWithin, type OnProgress, type ReadonlyTree } from "../tree.ts";
import type { Conflict } from "./context.ts";
import { Destination } from "./destination.ts";
import { FileMerge, type FileReport } from "./files.ts";
import { planArrival } from "./git/arrival.ts";
import type { ArrivalContext } from "./git/incoming.ts";
import type { Arrival, BranchReport, ConflictPaths, ExtraReport, GitReport } from "./git/report.ts";
import { findRepositories } from "./git/stored.ts";

export interface BringBackOptions {
  /** The user's own directory. */
  root: string;
  /** What the directory and the session last shared. Empty for a first pull, which creates the directory. */
  base: ReadonlyTree;
  /** The session's last checkpoint. Once the merge has resolved, it is the directory's new base. */
  theirs: ReadonlyTree;
  blobs: BlobStore;
  /** Names the branch `baton/<id>`. */
  sessionId: string;
  /** Versions that are replaced or deleted go into a new directory here. */
  keepDir: string;
  /** Absolute paths that are never written, such as Baton's home. */
  neverCopy?: readonly string[] | undefined;
  /** Those of earlier merges that the user has not resolved. */
  openConflicts?: readonly Conflict[] | undefined;
  /** The paths of those that the user has resolved since the last merge. */
  resolvedConflicts?: readonly string[] | undefined;
  /** Report what would happen, and change nothing. */
  dryRun?: boolean | undefined;
  onProgress?: OnProgress | undefined;
}

export interface BringBackReport extends FileReport {
  /** One for each branch with commits that the user lacked, and for each new repository. */
  branches: BranchReport[];
  /** Tags, stashes, staged changes and Git LFS objects that arrived, and changes of branch. Absent if there are none. */
  extras?: ExtraReport[];
  /** Where the displaced versions are, if there are any. */
  keptIn?: string;
}

/** Merges a session's files and commits into a user's directory. It discards no edit, and can be run again. */
export async function bringBack(options: BringBackOptions): Promise<BringBackReport> {
  const { base, theirs, blobs, dryRun = false } = options;
  for (const tree of [base, theirs]) await new Pacer().each(tree, ([path, entry]) => checkEntry(tree, path, entry));
  try {
    if (base.size === 0 && !dryRun) mkdirSync(options.root, { recursive: true });
    const root = realPath(options.root);
    if (base.size > 0 && !lstat(root)?.isDirectory()) {
      throw new BatonError("not_found", `The directory ${root} is missing. Put it back, or pull into a new directory.`);
    }
    const keep = new Keep(options.keepDir);
    const context = {
      ...options,
      destination: new Destination(root, keep, dryRun),
      scratchDir: dryRun ? tmpdir() : options.keepDir,
      branch: `baton/${options.sessionId}`,
    };

    const report = await Staging.with(context.scratchDir, blobs, (staging) => merge(context, staging));
    return { ...report, ...(keep.directory ? { keptIn: keep.directory } : {}) };
  } catch (error) {
    throw explain(error, `Can't bring the files back into ${options.root}`);
  }
}

/** The agent can resolve a conflict too, by deleting the `.baton-theirs` file that left with it. */
function conflictsAfter(
  files: FileReport,
  { openConflicts = [], resolvedConflicts = [] }: BringBackOptions,
): ConflictPaths {
  const deleted = new Set(files.deleted);
  const stillOpen = openConflicts.filter(({ path, theirsPath }) => !deleted.has(theirsPath ?? path));
  return { open: [...files.conflicts, ...stillOpen].map(({ path }) => path), resolved: resolvedConflicts };
}

async function merge(context: ArrivalContext & BringBackOptions, staging: Staging): Promise<BringBackReport> {
  const { base, theirs, blobs, destination } = context;
  const { root } = destination;
  const baseRepositories = await findRepositories(base, blobs);
  const repositories = await findRepositories(theirs, blobs);
  const arrivals: Arrival[] = [];
  for (const [worktree, stored] of repositories) {
    const part = staging.part(String(arrivals.length));
    arrivals.push(await planArrival(stored, baseRepositories.get(worktree), context, part));
  }

  // A git directory need not be named .git.
  const ownGitDir = openRepository(root)?.commonDir ?? [];
  const untouchable = [
    ...[...baseRepositories.values(), ...repositories.values()].map(({ commonDir }) => commonDir),
    ...[context.neverCopy ?? [], ownGitDir].flat().flatMap((path) => pathInside(root, realPath(path)) || []),
  ].map((path) => path.toLowerCase());
  const paths = differingPaths(base, theirs).filter(
    (path) => !isGitInternal(path) && !untouchable.some((directory) => isWithin(directory, path.toLowerCase())),
  );

  const git: GitReport = { branches: [], extras: [] };
  for (const arrival of arrivals) await arrival.beforeFiles?.(git);
  const files = await new FileMerge(context).run(paths);
  const conflicts = conflictsAfter(files, context);
  for (const arrival of arrivals) await arrival.afterFiles?.(git, conflicts);
  return { ...files, branches: git.branches, ...(git.extras.length > 0 ? { extras: git.extras } : {}) };
}
