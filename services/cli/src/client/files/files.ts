import { realpathSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, counted, type Session, safeLine, safeText } from "@baton/protocol";
import {
  type BringBackReport,
  bringBack,
  describeMerge,
  diffTrees,
  type FileDiff,
  type ReadonlyTree,
} from "@baton/workspace";
import { unlessMissing } from "../local.ts";
import { type JsonFlag, note, paint, print, printJson, type Style, shortId } from "../output/output.ts";
import { ProgressLine } from "../output/progress.ts";
import { advanceBase, findBase, isFromHere } from "./bases.ts";

const namedPaths = 30;

function real(path: string): string {
  return unlessMissing(() => realpathSync(path)) ?? resolve(path);
}

async function withStoredFiles(client: Client, sessionId: string): Promise<Session> {
  const session = await client.api.sessions.get({ sessionId });
  const { workspace, parentId } = session;
  if (workspace?.kind === "shared")
    throw new BatonError("conflict", `This subagent works in the files of ${parentId}.`);
  if (workspace?.kind !== "fixed") return session;
  const message = `This session edits ${workspace.dir} on ${workspace.node} in place, so Baton holds no copy of its files. \`baton files diff ${shortId(session.id)} --turn N\` shows what a turn changed.`;
  throw new BatonError("conflict", message);
}

const patchStyles: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };

function printPatch(patch: string): void {
  const styled = (line: string): string => {
    const style = /^(\+\+\+|---) /.test(line) ? "bold" : patchStyles[line.charAt(0)];
    return style ? paint(style, line) : line;
  };
  // Only the exact bytes make a patch that applies.
  process.stdout.write(process.stdout.isTTY ? safeText(patch).split("\n").map(styled).join("\n") : patch);
}

async function changedFiles(client: Client, id: string, fromTree?: ReadonlyTree): Promise<FileDiff[]> {
  const [from, to] = await Promise.all([fromTree ?? client.tree(id, "start"), client.tree(id, "current")]);
  return diffTrees({ from, to, blobs: client.blobs(id) });
}

async function changesOfTurn(client: Client, sessionId: string, turn: number): Promise<FileDiff[]> {
  const { id, turn: last, workspace, parentId } = await client.api.sessions.get({ sessionId });
  if (workspace?.kind === "shared")
    throw new BatonError("conflict", `This subagent works in the files of ${parentId}.`);
  if (turn > last)
    throw new BatonError("invalid", `There is no turn ${turn}: the session has had ${counted(last, "turn")}.`);
  const [from, to] = await Promise.all([client.tree(id, `before:${turn}`), client.tree(id, `turn:${turn}`)]);
  return diffTrees({ from, to, blobs: client.blobs(id) });
}

export async function diffFiles(
  given: string,
  dir: string | undefined,
  flags: JsonFlag & { nameStatus?: boolean; turn?: number },
): Promise<void> {
  const client = connect();
  if (flags.turn !== undefined) {
    if (dir !== undefined) throw new BatonError("invalid", "--turn takes no directory.");
    return printDiffs(await changesOfTurn(client, given, flags.turn), flags);
  }
  const session = await withStoredFiles(client, given);
  const base =
    dir === undefined
      ? undefined
      : await findBase(client, session.id, real(dir), await isOwn(client, session, real(dir)));
  printDiffs(await changedFiles(client, session.id, base?.tree), flags);
}

function printDiffs(diffs: FileDiff[], flags: JsonFlag & { nameStatus?: boolean }): void {
  if (flags.json) {
    printJson(diffs);
    return;
  }
  if (diffs.length === 0) note("No file has changed.");
  for (const { path, change, patch } of diffs) {
    if (flags.nameStatus) print(`${change.padEnd(9)}${safeLine(path)}`);
    else if (patch) printPatch(patch);
    else
      print(`${safeLine(path)}: ${change === "mode" ? "its permissions changed" : `${change}, with no text to show`}`);
  }
  // `git apply` skips those lines, and whoever pipes to it never sees them.
  const missing = diffs.filter(({ patch }) => !patch).length;
  if (missing > 0 && !flags.nameStatus && !process.stdout.isTTY) {
    note(`This patch leaves out ${counted(missing, "changed file")}. \`baton files pull\` brings every change.`);
  }
}

async function isOwn(client: Client, session: Session, root: string): Promise<boolean> {
  return (await isFromHere(client, session, batonHome())) && real(session.workspace?.dir ?? "") === root;
}

function printReport(report: BringBackReport, root: string, dryRun: boolean): void {
  const { written, merged, deleted, conflicts, branches } = report;
  for (const [verb, paths] of Object.entries({ written, merged, deleted })) {
    // A dry run is asked for in order to read the list.
    const shown = dryRun ? paths : paths.slice(0, namedPaths);
    for (const path of shown) print(`${verb.padEnd(9)}${safeLine(path)}`);
    if (shown.length < paths.length) print(`${verb.padEnd(9)}${paths.length - shown.length} more files`);
  }
  for (const line of describeMerge(report)) print(line);
  const changes = counted(written.length + merged.length + deleted.length, "change");
  const summary = conflicts.length > 0 ? `${changes} and ${counted(conflicts.length, "conflict")}` : changes;
  if (summary === "0 changes" && branches.length === 0) note(`${root} is up to date.`);
  else
    note(
      dryRun ? `A pull would bring ${summary} into ${root}. Nothing was changed.` : `Pulled ${summary} into ${root}.`,
    );
}

interface Pulled {
  session: Session;
  root: string;
  report: BringBackReport;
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
  const own = await isOwn(client, session, root);
  if (dir === undefined && !own) {
    const origin = workspace?.dir ? `${workspace.dir} on ${workspace.node || "another machine"}` : "no directory";
    throw new BatonError(
      "invalid",
      `The session's files came from ${origin}. Name a directory here: baton files pull ${shortId(id)} DIR`,
    );
  }
  if (unlessMissing(() => statSync(root))?.isDirectory() === false)
    throw new BatonError("invalid", `${root} is not a directory.`);
  if (own && workspace?.inPlace) {
    const report = { written: [], deleted: [], merged: [], conflicts: [], branches: [] };
    return { session, root, report, isInPlace: true };
  }

  const [base, theirs] = await Promise.all([findBase(client, id, root, own), client.tree(id, "current")]);
  if (theirs.size === 0 && base.tree.size === 0) throw new BatonError("conflict", "The session has no files yet.");
  const progress = new ProgressLine();
  const report = await bringBack({
    root,
    base: base.tree,
    theirs,
    blobs: client.blobs(id),
    sessionId: id,
    keepDir: join(home, "displaced"),
    neverCopy: [home],
    dryRun,
    onProgress: (done, total): void => progress.show("fetching files", done, total),
  }).finally(() => progress.clear());
  if (!dryRun) await advanceBase(client, id, base, theirs);
  return { session, root, report };
}

export async function pullFiles(
  given: string,
  dir: string | undefined,
  { dryRun = false, json }: JsonFlag & { dryRun?: boolean },
): Promise<void> {
  const { session, root, report, isInPlace } = await pull(connect(), given, dir, { dryRun });
  if (json) printJson(report);
  if (isInPlace) return note(`The session works in ${root} itself, so there is nothing to pull.`);
  if (!json) printReport(report, root, dryRun);
  if (session.state !== "idle") note("The turn is still going on: these are its files as of its last checkpoint.");
  if (report.conflicts.length > 0) process.exitCode = 1;
}
