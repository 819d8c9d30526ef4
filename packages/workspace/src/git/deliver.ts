import { mkdirSync } from "node:fs";
import { open } from "node:fs/promises";
import { BatonError } from "@baton/protocol";
import type { MergeContext } from "../merge/files.ts";
import { Staging } from "../merge/staging.ts";
import { childOf, isWithin } from "../tree.ts";
import { fastForward } from "./fast-forward.ts";
import type { Git } from "./run.ts";
import { filesIn, indexFiles, objectFiles, type StoredRepository, type Tips } from "./stored.ts";

export interface BranchReport {
  /** The repository's directory. The root is the empty path. */
  repository: string;
  /**
   * - `fast_forwarded`: the commits are on `branch`, and on the user's own branch too.
   * - `branch`: they are on `branch` alone, for `reason`.
   * - `created`: the repository is new in this directory.
   * - `skipped`: they were not brought, for `reason`.
   */
  outcome: "fast_forwarded" | "branch" | "created" | "skipped";
  branch?: string;
  commit?: string;
  reason?: string;
}

/** One repository's new commits. */
export interface Delivery {
  git: Git;
  stored: StoredRepository;
  tips: Tips;
  baseStored: StoredRepository | undefined;
  baseTips: Tips | undefined;
}

/** The agent's tips that moved, by branch. HEAD is under the empty name. */
export function movedTips({ stored, tips, baseTips }: Omit<Delivery, "git">): Map<string, string> {
  const moved = new Map<string, string>();
  if (tips.head && tips.head !== baseTips?.head) moved.set("", tips.head);
  // A linked worktree shares its branches with the main one, which brings them.
  if (stored.gitDir !== stored.commonDir) return moved;
  for (const [name, commit] of tips.branches) {
    if (name !== tips.branch && commit !== baseTips?.branches.get(name)) moved.set(name, commit);
  }
  return moved;
}

/** Puts the agent's commits on branches of the user's repository, and fast-forwards the user's branch if it can. */
export async function deliver(
  delivery: Delivery,
  context: MergeContext & { branch: string; conflicts: readonly string[] },
): Promise<BranchReport[]> {
  const { stored, tips, baseStored, baseTips } = delivery;
  const { dryRun } = context.destination;
  const head = await delivery.git.commitOf("HEAD");
  const current = (await delivery.git.ask(["symbolic-ref", "--quiet", "HEAD"]))?.replace("refs/heads/", "");
  const moved = movedTips(delivery);
  for (const [name, commit] of moved) {
    const owned = name === "" ? ["HEAD"] : ["--all"];
    if ((await delivery.git.ask(["rev-list", "-1", commit, "--not", ...owned, "--"])) === "") moved.delete(name);
  }
  if (moved.size === 0) return [];

  return Staging.with(context.scratchDir, context.blobs, async (staging) => {
    const git = await bringObjects(delivery, [...moved.values()], context, staging);
    const reports: BranchReport[] = [];
    for (const [name, commit] of moved) {
      const suffix = name || (stored.gitDir === stored.commonDir ? "" : (tips.branch ?? "detached"));
      const wanted = suffix ? `${context.branch}-${suffix}` : context.branch;
      const delivered = name ? baseTips?.branches.get(name) : baseTips?.head;
      let reason: string | undefined;
      if (git.worktree !== context.destination.at(stored.worktree)) {
        reason = "the agent began a repository of its own inside yours";
      } else if (name || (current !== tips.branch && current !== wanted)) {
        reason = `the agent committed on ${name || (tips.branch ?? "a detached HEAD")}, and you are on ${current ?? "a detached HEAD"}`;
      } else {
        const prefix = childOf(stored.worktree, "");
        const inside = context.conflicts.filter((path) => isWithin(stored.worktree, path));
        const baseIndex = async (): Promise<string> => {
          await staging.fetch(baseStored ? filesIn(context.base, baseStored.gitDir, indexFiles) : []);
          return staging.at("index");
        };
        const conflicts = new Set(inside.map((path) => path.slice(prefix.length)));
        reason = await fastForward(git, { from: head, to: commit, conflicts, baseIndex, dryRun });
      }
      const branch = !reason && current === wanted ? wanted : await pointBranch(git, wanted, commit, delivered, dryRun);
      const outcome = reason ? ({ outcome: "branch", reason } as const) : ({ outcome: "fast_forwarded" } as const);
      reports.push({ repository: stored.worktree, branch, commit, ...outcome });
    }
    return reports;
  });
}

/** Resolves to a view of the user's repository that holds the commits. In a dry run they stay in the staging directory. */
async function bringObjects(
  delivery: Delivery,
  commits: string[],
  context: MergeContext,
  staging: Staging,
): Promise<Git> {
  const { git, stored } = delivery;
  const staged = git.seeing(staging.at("objects"));
  const isWhole = async (view: Git): Promise<boolean> =>
    (await view.ask(["rev-list", "--objects", "--quiet", ...commits, "--not", "--all", "--"])) !== undefined;
  if (await isWhole(git)) return git;

  mkdirSync(staging.at("objects"));
  const objects = filesIn(context.theirs, stored.commonDir, objectFiles);
  const isOld = ({ path }: { path: string }): boolean => context.base.has(`${stored.commonDir}/${path}`);
  await staging.fetch(objects.filter((file) => !isOld(file)));
  // The user's repository may lack what the base has: git pruned it, or an earlier merge had no use for it.
  if (!(await isWhole(staged))) await staging.fetch(objects.filter(isOld));
  if (context.destination.dryRun) return staged;

  // Through a pack, so that git checks each object against its name before the user's repository has it.
  const known = await git.run(["for-each-ref", "--format=^%(objectname)"]);
  const input = `${[...commits, known].filter(Boolean).join("\n")}\n`;
  await withFile(staging.at("pack"), "w", (stdout) =>
    staged.run(["pack-objects", "--revs", "--stdout", "-q"], { input, stdout }),
  );
  await withFile(staging.at("pack"), "r", (stdin) => git.run(["index-pack", "--stdin", "--fsck-objects"], { stdin }));
  if (await isWhole(git)) return git;
  throw new BatonError(
    "conflict",
    `The agent's copy of the repository in ${git.worktree} is damaged. No branch was changed.`,
  );
}

async function withFile(path: string, flags: string, use: (fd: number) => Promise<unknown>): Promise<void> {
  const file = await open(path, flags);
  try {
    await use(file.fd);
  } finally {
    await file.close();
  }
}

/** Moves a branch to a commit. One that the user has checked out or committed on stays, and another name is used. */
async function pointBranch(
  git: Git,
  wanted: string,
  commit: string,
  delivered: string | undefined,
  dryRun: boolean,
): Promise<string> {
  const at = await git.commitOf(`refs/heads/${wanted}`);
  if (at === commit) return wanted;
  if (at) {
    const checkedOut = await git.run(["for-each-ref", "--format=%(worktreepath)", `refs/heads/${wanted}`]);
    const isOurs = at === delivered || (await git.contains(commit, at));
    if (checkedOut || !isOurs) return pointBranch(git, `${wanted}-${commit.slice(0, 7)}`, commit, undefined, dryRun);
  }
  if (!dryRun)
    await git.run(["update-ref", "--create-reflog", "-m", "baton: pull", `refs/heads/${wanted}`, commit, at ?? ""]);
  return wanted;
}
