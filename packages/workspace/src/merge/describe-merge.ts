import { counted } from "@baton/protocol";
import type { BringBackReport } from "./bring-back.ts";
import type { Conflict } from "./context.ts";
import type { BranchReport, ExtraReport } from "./git/report.ts";

const where = (repository: string): string => (repository ? ` in ${repository}` : "");

function describeConflict({ path, reason, theirsPath }: Conflict): string {
  const next = theirsPath
    ? `The agent's is ${theirsPath}: take from it what you want, then delete it.`
    : "Delete it, or save it again to keep it.";
  return `Conflict in ${path}. Kept your version: ${reason}. ${next}`;
}

function describeBranch({ repository, outcome, branch, reason, copyAt }: BranchReport): string {
  if (outcome === "created") return `New repository${where(repository)}.`;
  if (outcome === "skipped") {
    const next = copyAt ? `They are in ${copyAt}.` : "Pull into a new directory to get them.";
    return `Commits${where(repository)} were not brought: ${reason}. ${next}`;
  }
  if (outcome === "fast_forwarded") return `Commits${where(repository)} are on your branch, and on ${branch}.`;
  return `Commits${where(repository)} are on the branch ${branch} alone: ${reason}.`;
}

function describeExtra(extra: ExtraReport): string {
  const place = where(extra.repository);
  switch (extra.kind) {
    case "tag":
    case "notes": {
      const renamed = extra.arrivedAs === extra.name ? "" : ` as ${extra.arrivedAs}, since you have that name`;
      return `The ${extra.kind} ${extra.name} arrived${place}${renamed}.`;
    }
    case "stash":
      return `A stash arrived${place}, on top of your own: ${extra.message}`;
    case "staged":
      return extra.branch
        ? `What the agent staged${place} is a commit on the branch ${extra.branch}, since it doesn't fit your index.`
        : `Staged ${counted(extra.files, "file")}${place}, as the agent had.`;
    case "switch":
      return `The agent switched to ${extra.theirs}${place}. You have its files, and are still on ${extra.ours}.`;
    case "lfs":
      return `${counted(extra.files, "Git LFS object")} arrived${place}.`;
  }
}

/** What a person must know of a merge besides the files it simply wrote, a line each. */
export function describeMerge({ conflicts, stayed = [], branches, extras = [], keptIn }: BringBackReport): string[] {
  return [
    ...conflicts.map(describeConflict),
    ...stayed.map((path) => `Kept ${path}/, which the agent removed or renamed: it holds files that only you have.`),
    ...branches.map(describeBranch),
    ...extras.map(describeExtra),
    ...(keptIn ? [`The versions that were replaced are in ${keptIn}.`] : []),
  ];
}
