import type { BranchReport } from "../git/deliver.ts";
import type { BringBackReport } from "./bring-back.ts";

function describeBranch({ repository, outcome, branch, reason }: BranchReport): string {
  const where = repository ? ` in ${repository}` : "";
  if (outcome === "created") return `New repository${where}.`;
  if (outcome === "skipped") return `Commits${where} were not brought: ${reason}.`;
  if (outcome === "fast_forwarded") return `Commits${where} are on your branch, and on ${branch}.`;
  return `Commits${where} are on the branch ${branch} alone: ${reason}.`;
}

/** What a person must know of a merge besides the files it simply wrote, a line each. */
export function describeMerge({ conflicts, branches, keptIn }: BringBackReport): string[] {
  return [
    ...conflicts.map(({ path, reason, theirsPath }) => {
      return `Conflict in ${path}. Kept your version: ${reason}.${theirsPath ? ` The agent's is ${theirsPath}.` : ""}`;
    }),
    ...branches.map(describeBranch),
    ...(keptIn ? [`The versions that were replaced are in ${keptIn}.`] : []),
  ];
}
