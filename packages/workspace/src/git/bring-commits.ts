import { Scopes } from "../checkpoint/scope.ts";
import type { MergeContext } from "../merge/files.ts";
import { childOf, isGitInternal } from "../tree.ts";
import { adopt } from "./adopt.ts";
import { type BranchReport, deliver, movedTips } from "./deliver.ts";
import { openRepository } from "./repository.ts";
import { Git } from "./run.ts";
import { readTips, type StoredRepository } from "./stored.ts";

/** Runs once the files are merged, given the paths that had conflicts. */
export type Arrival = (conflicts: readonly string[]) => Promise<BranchReport[]>;

/** Decides what one of the agent's repositories brings. It changes nothing, so a missing git is found in time. */
export async function planArrival(
  stored: StoredRepository,
  baseStored: StoredRepository | undefined,
  context: MergeContext & { branch: string },
): Promise<Arrival | undefined> {
  const { base, theirs, blobs, destination } = context;
  const { worktree } = stored;
  if (isGitInternal(worktree)) return undefined;
  const report = (outcome: BranchReport["outcome"], reason?: string): BranchReport[] => [
    { repository: worktree, outcome, ...(reason ? { reason } : {}) },
  ];
  const absolute = destination.at(worktree);
  const own = destination.kindOf(worktree) === "directory" ? openRepository(absolute) : undefined;
  // A `.git` made in a subdirectory of the user's repository would hide that repository there.
  const around = !own && worktree === "" && base.size > 0 ? new Scopes().above(absolute).repository : undefined;
  const local = own ? { ...own, worktree: absolute } : around;

  if (!local && !baseStored) {
    return async () => {
      if (destination.kindOf(worktree) !== "directory" || destination.kindOf(childOf(worktree, ".git")) !== "absent") {
        return report("skipped", `something of yours is in the repository's place. ${elsewhere}`);
      }
      if (!destination.dryRun) await adopt(theirs, stored, blobs, absolute);
      return report("created");
    };
  }

  const table = `${stored.commonDir}/reftable/tables.list`;
  if (theirs.has(table)) {
    if (theirs.get(table)?.chunks[0] === base.get(table)?.chunks[0]) return undefined;
    return async () => report("skipped", `Baton can't read branches in the reftable format. ${elsewhere}`);
  }
  const tips = await readTips(theirs, stored, blobs);
  const news = { stored, tips, baseStored, baseTips: baseStored && (await readTips(base, baseStored, blobs)) };
  if (movedTips(news).size === 0) return undefined;
  if (!local) return async () => report("skipped", `your copy of the repository is gone. ${elsewhere}`);
  const git = await Git.open(local.worktree, local.gitDir);
  return (conflicts) => deliver({ ...news, git }, { ...context, conflicts });
}

const elsewhere = "Pull into a new directory to get the commits";
