import { join } from "node:path";
import { lstat } from "../../disk/disk.ts";
import { utf8 } from "../../git/objects.ts";
import { type Git, GitError } from "../../git/run.ts";
import { isWithin } from "../../tree.ts";
import { type Changes, setInIndex } from "./staged.ts";

export interface FastForward {
  /** The user's HEAD. Absent before the first commit. */
  from: string | undefined;
  to: string;
  committed: Changes;
  /** What the user has staged, and what was staged when the sides parted. */
  staged: Changes;
  stagedBefore: Changes;
  /** Paths in the repository whose files could not be merged, in Latin-1. */
  conflicts: ReadonlySet<string>;
  /** The part of the repository whose files were merged. */
  prefix: string;
  dryRun: boolean;
}

const marksOfOperations = ["MERGE_HEAD", "BISECT_LOG", "rebase-merge", "rebase-apply"];

async function isBusy(git: Git): Promise<boolean> {
  if (marksOfOperations.some((name) => lstat(join(git.gitDir, name)))) return true;
  // The reftable format keeps these two in its tables.
  return Boolean((await git.commitOf("CHERRY_PICK_HEAD")) ?? (await git.commitOf("REVERT_HEAD")));
}

/**
 * Moves HEAD and the index to a later commit. The files are merged already, so git never touches them. Resolves to the
 * reason if it must not be done.
 */
export async function fastForward(git: Git, options: FastForward): Promise<string | undefined> {
  const { from, to, committed, staged, stagedBefore, conflicts } = options;
  if (await isBusy(git)) return "a merge, rebase or bisect is under way";
  if (from && !(await git.contains(to, from))) return "your branch has commits that the agent's lacks";
  for (const [path, change] of committed) {
    if (!isWithin(options.prefix, utf8(path))) return `they change ${utf8(path)}, outside this directory`;
    if (conflicts.has(path)) return `${utf8(path)} has a conflict`;
    // What was staged before the session left went with it. Only what was staged since could be lost.
    const ours = staged.get(path)?.to;
    if (ours && ours !== change.to && ours !== stagedBefore.get(path)?.to) {
      return `you have staged other changes to ${utf8(path)}`;
    }
  }
  if (options.dryRun) return undefined;
  try {
    // The index goes first: if HEAD then fails to move, the commits' changes are merely staged.
    await setInIndex(
      git,
      Array.from(committed, ([path, change]) => [path, change.to]),
    );
    await git.run(["update-ref", "-m", "baton: fast-forward", "HEAD", to, from ?? ""]);
  } catch (error) {
    if (error instanceof GitError) return error.message;
    throw error;
  }
  return undefined;
}
