import { GitError } from "../../git/run.ts";
import { childOf, isWithin } from "../../tree.ts";
import { fastForward } from "./fast-forward.ts";
import type { ArrivalContext, Incoming } from "./incoming.ts";
import { spellingsOf } from "./ref-names.ts";
import type { ConflictPaths, GitReport } from "./report.ts";
import { type Changes, changesBetween, mergeStaged, setInIndex, stagedChanges } from "./staged.ts";

/** The user's checkout once the files are merged. Paths are from the top of the repository, in Latin-1. */
interface UserState {
  branch: string | undefined;
  head: string | undefined;
  staged: Changes;
  /** From the user's HEAD to the agent's. */
  committed: Changes;
  conflicts: ReadonlySet<string>;
  resolved: ReadonlySet<string>;
}

/** Brings the agent's HEAD as a branch, fast-forwards the user's if it can, and stages what the agent staged. */
export async function bringHead(
  incoming: Incoming,
  context: ArrivalContext,
  report: GitReport,
  { open, resolved }: ConflictPaths,
): Promise<void> {
  const { git } = incoming.objects;
  await incoming.names.load();
  const head = await git.commitOf("HEAD");
  const user: UserState = {
    branch: await git.currentBranch(),
    head,
    staged: await stagedChanges(git, head),
    committed: await changesBetween(git, head, incoming.theirs.head),
    conflicts: inRepository(incoming, open),
    resolved: inRepository(incoming, resolved),
  };
  const commit = await commitToBring(incoming, user);
  if (!commit) noteSwitch(incoming, user, report);
  else if (await bringCommits(incoming, context, report, user, commit)) {
    for (const path of user.committed.keys()) user.staged.delete(path);
    user.committed.clear();
  }
  await bringStaged(incoming, context, report, user);
  if (!context.destination.dryRun) await git.ask(["update-index", "-q", "--ignore-submodules", "--refresh"]);
}

function inRepository({ stored: { worktree }, prefix }: Incoming, paths: readonly string[]): Set<string> {
  const inside = paths.filter((path) => isWithin(worktree, path));
  const fromTop = inside.map((path) => childOf(prefix, path.slice(childOf(worktree, "").length)));
  return new Set(fromTop.map((path) => Buffer.from(path).toString("latin1")));
}

/** The agent's HEAD, if the user lacks it, and it is new or a conflict that held it back has been resolved. */
async function commitToBring(incoming: Incoming, user: UserState): Promise<string | undefined> {
  const { objects, tips, baseTips } = incoming;
  const commit = incoming.theirs.head;
  if (!commit || !tips.head) return undefined;
  if (tips.head === baseTips?.head) {
    const wasHeldBack = [...user.resolved].some((path) => user.committed.has(path));
    if (!wasHeldBack || user.branch !== tips.branch) return undefined;
    if (user.head && !(await objects.git.contains(commit, user.head))) return undefined;
  }
  return user.head && (await objects.git.contains(user.head, commit)) ? undefined : commit;
}

/** The user's files are now those of another branch, which nothing else in the report would explain. */
function noteSwitch({ stored, tips, baseTips }: Incoming, user: UserState, report: GitReport): void {
  if (!baseTips || tips.branch === baseTips.branch || tips.branch === user.branch) return;
  report.extras.push({
    repository: stored.worktree,
    kind: "switch",
    theirs: nameOf(tips.branch),
    ours: nameOf(user.branch),
  });
}

const nameOf = (branch: string | undefined): string => branch ?? "a detached HEAD";

/** Resolves to whether the user's branch was fast-forwarded. */
async function bringCommits(
  incoming: Incoming,
  context: ArrivalContext,
  report: GitReport,
  user: UserState,
  commit: string,
): Promise<boolean> {
  const { stored, tips, baseTips, prefix, origins, objects, names, base } = incoming;
  const wanted = context.branch + (stored.gitDir === stored.commonDir ? "" : `-${tips.branch ?? "detached"}`);
  const checkedOut = spellingsOf(wanted).find((name) => name === user.branch);
  let reason: string | undefined;
  if (prefix && !origins) reason = "the agent began a repository of its own inside yours";
  else if (user.branch !== tips.branch && !checkedOut) {
    reason = `the agent is on ${nameOf(tips.branch)}, and you are on ${nameOf(user.branch)}`;
  } else {
    const { head: from, committed, staged, conflicts } = user;
    const { dryRun } = context.destination;
    const move = { from, to: commit, committed, staged, stagedBefore: base.staged, prefix, conflicts, dryRun };
    reason = await fastForward(objects.git, move);
  }
  // An amend replaces what the last pull brought. Work on another branch doesn't.
  const delivered = tips.branch === baseTips?.branch ? base.head : undefined;
  const branch = !reason && checkedOut ? checkedOut : await names.place("heads", wanted, commit, delivered);
  const outcome = reason ? ({ outcome: "branch", reason } as const) : ({ outcome: "fast_forwarded" } as const);
  report.branches.push({ repository: stored.worktree, branch, commit, ...outcome });
  return !reason;
}

async function bringStaged(
  { stored, prefix, origins, objects, names, base, theirs }: Incoming,
  context: ArrivalContext,
  report: GitReport,
  user: UserState,
): Promise<void> {
  const repository = stored.worktree;
  const isUnrelated = prefix !== "" && !origins;
  const isClear = (path: string): boolean => !isUnrelated && !user.committed.has(path) && !user.conflicts.has(path);
  const sides = { base: base.staged, ours: user.staged, theirs: theirs.staged };
  let { entries, staged, unplaced } = mergeStaged(sides, isClear);
  try {
    if (entries.size > 0 && !context.destination.dryRun) await setInIndex(objects.git, [...entries]);
  } catch (error) {
    if (!(error instanceof GitError)) throw error;
    [staged, unplaced] = [0, staged + unplaced];
  }
  if (staged > 0) report.extras.push({ repository, kind: "staged", files: staged });
  if (unplaced === 0 || !theirs.stagedCommit) return;
  const branch = await names.place("heads", `${context.branch}-staged`, theirs.stagedCommit);
  report.extras.push({ repository, kind: "staged", files: unplaced, branch });
}
