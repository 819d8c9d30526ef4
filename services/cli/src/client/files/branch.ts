import { connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, counted } from "@baton/protocol";
import { type BranchPull, pullToBranch } from "@baton/workspace";
import { type JsonFlag, print, printJson, shortId } from "../output/output.ts";
import { ProgressLine } from "../output/progress.ts";
import { isOwn, real } from "./bases.ts";
import { noteMissing, noteUnfinished, refreshStored, withStoredFiles } from "./stored.ts";
import { readTree } from "./trees.ts";

function describe({ branch, commit, outcome, ahead, hasUncommitted }: BranchPull, dryRun: boolean): string {
  const done = { created: "Created", updated: "Updated", unchanged: "Nothing is new for" }[outcome];
  const verb = dryRun && outcome !== "unchanged" ? `A pull would have ${outcome}` : done;
  const last = hasUncommitted ? " The last holds what the agent left uncommitted." : "";
  return `${verb} the branch ${branch} at ${commit.slice(0, 7)}, ${counted(ahead, "commit")} ahead of yours.${last}`;
}

export async function pullBranch(
  given: string,
  dir: string | undefined,
  { branch, dryRun = false, json }: JsonFlag & { branch: string; dryRun?: boolean },
): Promise<void> {
  const client = connect();
  const session = await withStoredFiles(client, given);
  const { id, workspace, title } = session;
  const origin = real(workspace?.dir ?? "");
  const root = dir === undefined && (await isOwn(client, session, origin, batonHome())) ? origin : real(dir ?? ".");
  const missing = await refreshStored(client, session);
  const [start, theirs] = await Promise.all([readTree(client, id, "start"), readTree(client, id, "current")]);
  if (theirs.size === 0) throw new BatonError("conflict", "The session has no files yet.");
  const progress = new ProgressLine();
  const report = await pullToBranch({
    ...{ root, branch, start, theirs, dryRun },
    blobs: client.blobs(id),
    sessionId: id,
    subject: title || `The work of session ${shortId(id)}`,
    onProgress: (done, total): void => progress.show("fetching files", done, total),
  }).finally(() => progress.clear());
  missing.push(
    ...report.changedSubmodules.map((path) => `the changes in the submodule ${path}. Pull without --branch.`),
  );
  if (json) printJson({ ...report, missing });
  else print(describe(report, dryRun));
  noteUnfinished(session, missing);
  noteMissing(missing);
}
