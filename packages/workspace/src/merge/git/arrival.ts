import { StringTable } from "@baton/packs";
import { enclosingRepository } from "../../checkpoint/scope.ts";
import { downloadWhole } from "../../content/download.ts";
import type { Staging } from "../../content/staging.ts";
import { pathInside } from "../../disk/disk.ts";
import { Pacer } from "../../disk/pacer.ts";
import { stageAlike } from "../../git/index-file.ts";
import { hashBytesOf, openRepository, type Repository, readTracked } from "../../git/repository.ts";
import { Git } from "../../git/run.ts";
import { childOf, isGitInternal, sameContent } from "../../tree.ts";
import { adopt } from "./adopt.ts";
import { bringHead } from "./head.ts";
import { type ArrivalContext, hasNews, readIncoming } from "./incoming.ts";
import { bringLargeFiles } from "./large-files.ts";
import { bringRefs } from "./refs.ts";
import type { Arrival } from "./report.ts";
import { filesIn, readOrigins, readTips, type StoredRepository } from "./stored.ts";

/** Decides what one of the agent's repositories brings. It changes nothing, so a missing git is found in time. */
export async function planArrival(
  stored: StoredRepository,
  baseStored: StoredRepository | undefined,
  context: ArrivalContext,
  staging: Staging,
): Promise<Arrival> {
  const { base, theirs, blobs, destination } = context;
  const { worktree } = stored;
  if (isGitInternal(worktree)) return {};
  const skipped = (why: string): Arrival => ({
    afterFiles: async ({ branches }): Promise<void> =>
      void branches.push({ repository: worktree, outcome: "skipped", reason: why }),
  });
  const absolute = destination.at(worktree);
  const own = destination.kindOf(worktree) === "directory" ? openRepository(absolute) : undefined;
  // A `.git` made in a subdirectory of the user's repository would hide that repository there.
  const local = own ?? (worktree === "" ? await repositoryWith(absolute, baseStored !== undefined) : undefined);

  if (!local && !baseStored) {
    return {
      async afterFiles(report, conflicts): Promise<void> {
        if (
          destination.kindOf(worktree) !== "directory" ||
          destination.kindOf(childOf(worktree, ".git")) !== "absent"
        ) {
          return skipped("something of yours is in the repository's place").afterFiles?.(report, conflicts);
        }
        if (!destination.dryRun) await adopt(theirs, stored, blobs, absolute);
        report.branches.push({ repository: worktree, outcome: "created" });
      },
    };
  }

  const table = `${stored.commonDir}/reftable/tables.list`;
  if (theirs.has(table)) {
    if (sameContent(theirs.get(table), base.get(table))) return {};
    return skipped("they are in the reftable format, which the git on the agent's node can't read");
  }
  const tips = await readTips(theirs, stored, blobs);
  const baseTips = baseStored && !base.has(table) ? await readTips(base, baseStored, blobs) : undefined;
  if (!local) return hasNews(stored, tips, baseTips) ? skipped("your copy of the repository is gone") : {};
  const localGit = new Git(local.worktree, local.gitDir);
  if (!hasNews(stored, tips, baseTips) && !(await stagesOtherwise(stored, baseStored, local, context))) {
    // No work depends on these, so they don't make git a requirement.
    const concernsHead = tips.branch !== baseTips?.branch || Boolean(context.resolvedConflicts?.length);
    if (!concernsHead || !(await localGit.works())) return {};
  }

  const git = await localGit.withoutFilters();
  const prefix = pathInside(local.worktree, absolute) ?? "";
  const origins = await readOrigins(theirs, stored, blobs, prefix);
  const incoming = await readIncoming({ git, stored, tips, baseStored, baseTips, prefix, origins }, context, staging);
  if (typeof incoming === "string") return skipped(incoming);
  return {
    async beforeFiles(report): Promise<void> {
      const files = await bringLargeFiles(stored, local, context, destination.dryRun);
      if (files > 0) report.extras.push({ repository: worktree, kind: "lfs", files });
      await bringRefs(incoming, context, report);
    },
    afterFiles: (report, conflicts) => bringHead(incoming, context, report, conflicts),
  };
}

/** The repository around a directory, if it tracks something there or the session's history came from it. */
export async function repositoryWith(root: string, hasHistory: boolean): Promise<Repository | undefined> {
  const around = await enclosingRepository(root);
  if (!around || hasHistory) return around;
  const { paths } = await readTracked(around, undefined, new StringTable(), new Pacer());
  return paths.has(pathInside(around.worktree, root) ?? "") ? around : undefined;
}

/** Whether the agent's index differs from the base's in more than its file times. It needs no git to tell. */
async function stagesOtherwise(
  stored: StoredRepository,
  baseStored: StoredRepository | undefined,
  local: Repository,
  { base, theirs, blobs }: ArrivalContext,
): Promise<boolean> {
  const [before, after] = [baseStored && base.get(`${baseStored.gitDir}/index`), theirs.get(`${stored.gitDir}/index`)];
  if (!after || !before) return after !== undefined;
  if (sameContent(before, after)) return false;
  // A split index keeps most of its entries in another file.
  if (filesIn(theirs, stored.gitDir, /^sharedindex\./).length > 0) return true;
  const indexes: Buffer[] = [];
  for await (const [, bytes] of downloadWhole([before, after], blobs)) indexes.push(Buffer.from(bytes));
  return !stageAlike(indexes[0] as Buffer, indexes[1] as Buffer, hashBytesOf(local.config));
}
