import type { ArrivalContext, Incoming } from "./incoming.ts";
import { spellingsOf } from "./ref-names.ts";
import type { GitReport } from "./report.ts";

/** Brings the objects, stashes, tags, notes and the branches that the agent is not on. */
export async function bringRefs(incoming: Incoming, context: ArrivalContext, report: GitReport): Promise<void> {
  const { git, objects, names, theirs, refs } = incoming;
  const { dryRun } = context.destination;
  const repository = incoming.stored.worktree;
  await names.load();
  const own = (await git.ask(["log", "--walk-reflogs", "--format=%H", "refs/stash", "--"])) ?? "";
  const stashes = incoming.stashes.filter(({ commit }) => !own.includes(commit));
  const tips = [theirs.head ?? [], theirs.stagedCommit ?? [], [...refs.values()].map(({ object }) => object)].flat();
  if (!dryRun) await objects.keep([...tips, ...stashes.map(({ commit }) => commit)]);

  for (const { commit, message } of stashes) {
    if (!dryRun) await git.run(["update-ref", "--create-reflog", "-m", message, "refs/stash", commit]);
    report.extras.push({ repository, kind: "stash", message });
  }
  for (const [ref, { object, delivered }] of refs) {
    const [, kind = "", name = ""] = /^refs\/(\w+)\/(.+)/.exec(ref) ?? [];
    const beside = `${context.branch}-${name}`;
    if ([name, ...spellingsOf(beside)].some((other) => names.get(`refs/${kind}/${other}`) === object)) continue;
    if (kind !== "heads") {
      const arrivedAs = (await names.take(ref, object)) ? name : await names.place(kind, beside, object);
      report.extras.push({ repository, kind: kind === "tags" ? "tag" : "notes", name, arrivedAs });
    } else if (await isWorthBringing(incoming, ref, object)) {
      const branch = await names.place(kind, beside, object, delivered);
      const reason = `they are the agent's branch ${name}`;
      report.branches.push({ repository, outcome: "branch", branch, commit: object, reason });
    }
  }
  for (const ref of incoming.incomplete) {
    const reason = `the agent has only a part of the history of ${ref}, and your repository lacks the rest`;
    report.branches.push({ repository, outcome: "skipped", reason });
  }
}

/** A branch that the agent made counts even with no commit of its own. One that it only fast-forwarded doesn't. */
async function isWorthBringing({ objects, baseTips }: Incoming, ref: string, commit: string): Promise<boolean> {
  if (baseTips && !baseTips.refs.has(ref)) return true;
  return (await objects.git.run(["rev-list", "-1", commit, "--not", "--branches", "--remotes", "--"])) !== "";
}
