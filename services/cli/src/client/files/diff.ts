import { type Client, connect } from "@baton/client";
import { batonHome } from "@baton/config/home";
import { BatonError, counted, type Session, safeLine, safeText } from "@baton/protocol";
import { baseOf, diffTrees, type FileDiff } from "@baton/workspace";
import { type JsonFlag, note, paint, print, printJson, type Style } from "../output/output.ts";
import { isOwn, pullOptionsFor, real, workedBeforeStart } from "./bases.ts";
import { noteMissing, refreshStored, withStoredFiles } from "./stored.ts";
import { readTree } from "./trees.ts";

const patchStyles: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };

function printPatch(patch: string): void {
  const styled = (line: string): string => {
    const style = /^(\+\+\+|---) /.test(line) ? "bold" : patchStyles[line.charAt(0)];
    return style ? paint(style, line) : line;
  };
  // Only the exact bytes make a patch that applies.
  process.stdout.write(process.stdout.isTTY ? safeText(patch).split("\n").map(styled).join("\n") : patch);
}

/** Since the session began, or what a directory has yet to pull. */
async function changedFiles(client: Client, session: Session, dir: string | undefined): Promise<FileDiff[]> {
  const { id, workspace } = session;
  if (dir === undefined) {
    if (await workedBeforeStart(client, session)) {
      noteMissing([
        `what the session changed before it was first moved. That is in ${workspace?.dir} on ${workspace?.node}.`,
      ]);
    }
    const [from, to] = await Promise.all([readTree(client, id, "start"), readTree(client, id, "current")]);
    return diffTrees({ from, to, blobs: client.blobs(id) });
  }
  const [root, home] = [real(dir), batonHome()];
  const options = await pullOptionsFor(client, session, { root, home, own: await isOwn(client, session, root, home) });
  const { base, blobs } = await baseOf(options);
  return diffTrees({ from: base, to: options.theirs, blobs });
}

async function changesOfTurn(client: Client, sessionId: string, turn: number): Promise<FileDiff[]> {
  const { id, turn: last, workspace, parentId } = await client.api.sessions.get({ sessionId });
  if (workspace?.kind === "shared")
    throw new BatonError("conflict", `This subagent works in the files of ${parentId}.`);
  if (turn > last)
    throw new BatonError("invalid", `There is no turn ${turn}: the session has had ${counted(last, "turn")}.`);
  const [from, to] = await Promise.all([readTree(client, id, `before:${turn}`), readTree(client, id, `turn:${turn}`)]);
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
  noteMissing(await refreshStored(client, session));
  printDiffs(await changedFiles(client, session, dir), flags);
}

function printDiffs(diffs: FileDiff[], flags: JsonFlag & { nameStatus?: boolean }): void {
  if (flags.json) {
    printJson(diffs);
    return;
  }
  if (diffs.length === 0 && !process.exitCode) note("No file has changed.");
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
