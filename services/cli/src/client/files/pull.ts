import { statSync } from "node:fs";
import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, counted, type Session, safeLine } from "@baton/protocol";
import { type BringBackReport, DirectoryRecord, describeMerge, pull as pullInto } from "@baton/workspace";
import { unlessMissing } from "../local.ts";
import { type JsonFlag, note, print, printJson, shortId } from "../output/output.ts";
import { ProgressLine } from "../output/progress.ts";
import { isOwn, pullOptionsFor, real } from "./bases.ts";
import { noteMissing, noteUnfinished, refreshStored, withStoredFiles } from "./stored.ts";

const namedPaths = 30;

interface PullReport extends BringBackReport {
  /** Work that the session has, and its stored files lack. Absent if there is none. */
  missing?: string[];
}

interface Pulled {
  session: Session;
  root: string;
  report: PullReport;
  /** The session works in `root` itself. */
  isInPlace?: boolean;
}

/** Merges a session's files into a directory, and writes nothing on stdout. */
export async function pull(
  client: Client,
  given: string,
  dir: string | undefined,
  { dryRun }: { dryRun: boolean },
): Promise<Pulled> {
  const home = batonHome();
  const session = await withStoredFiles(client, given);
  const { id, workspace } = session;
  const root = real(dir ?? workspace?.dir ?? "");
  const own = await isOwn(client, session, root, home);
  if (dir === undefined && !own) {
    const origin = workspace?.dir ? `${workspace.dir} on ${workspace.node || "another machine"}` : "no directory";
    throw new BatonError(
      "invalid",
      `The session's files came from ${origin}. Name a directory here: baton files pull ${shortId(id)} DIR`,
    );
  }
  if (unlessMissing(() => statSync(root))?.isDirectory() === false)
    throw new BatonError("invalid", `${root} is not a directory.`);
  const worksHere = own && workspace?.inPlace;
  const record = new DirectoryRecord(home, id, root);
  if (worksHere && !record.isReplaced) {
    const report = { written: [], deleted: [], merged: [], conflicts: record.openConflicts, branches: [] };
    return { session, root, report, isInPlace: true };
  }

  // If the session's own directory was replaced, a fresh checkpoint would hold the new one instead of the work.
  const [missing, { role }] = await Promise.all([
    worksHere ? [] : refreshStored(client, session),
    client.api.cluster.status(),
  ]);
  const options = await pullOptionsFor(client, session, { root, home, own });
  if (options.theirs.size + options.base.size + missing.length === 0) {
    throw new BatonError("conflict", "The session has no files yet.");
  }
  const progress = new ProgressLine();
  const report = await pullInto({
    ...options,
    saveBase: role === "viewer" ? undefined : options.saveBase,
    dryRun,
    onProgress: (done, total): void => progress.show("fetching files", done, total),
  }).finally(() => progress.clear());
  return { session, root, report: missing.length > 0 ? { ...report, missing } : report };
}

function printReport(report: PullReport, root: string, dryRun: boolean): void {
  const { written, merged, deleted, conflicts, branches, extras, missing } = report;
  for (const [verb, paths] of Object.entries({ written, merged, deleted })) {
    // A dry run is asked for in order to read the list.
    const shown = dryRun ? paths : paths.slice(0, namedPaths);
    for (const path of shown) print(`${verb.padEnd(9)}${safeLine(path)}`);
    if (shown.length < paths.length) print(`${verb.padEnd(9)}${paths.length - shown.length} more files`);
  }
  for (const line of describeMerge(report)) print(safeLine(line));
  const changes = counted(written.length + merged.length + deleted.length, "change");
  const summary = conflicts.length > 0 ? `${changes} and ${counted(conflicts.length, "conflict")}` : changes;
  if (summary === "0 changes" && branches.length === 0 && !extras && !missing) note(`${root} is up to date.`);
  else
    note(
      dryRun ? `A pull would bring ${summary} into ${root}. Nothing was changed.` : `Pulled ${summary} into ${root}.`,
    );
}

export async function pullFiles(
  given: string,
  dir: string | undefined,
  { dryRun = false, json }: JsonFlag & { dryRun?: boolean },
): Promise<void> {
  const { session, root, report, isInPlace } = await pull(connect(), given, dir, { dryRun });
  if (json) printJson(report);
  else if (isInPlace) for (const line of describeMerge(report)) print(safeLine(line));
  else printReport(report, root, dryRun);
  if (isInPlace) note(`The session works in ${root} itself, so there is nothing to pull.`);
  else noteUnfinished(session, report.missing ?? []);
  noteMissing(report.missing ?? []);
  if (report.conflicts.length > 0 || report.branches.some(({ outcome }) => outcome === "skipped")) process.exitCode = 1;
}
