import { join } from "node:path";
import type { Client } from "@baton/client";
import { counted, safeLine } from "@baton/protocol";
import { type Checkpoint, type LeftBehind, listLeftBehind, Tracker } from "@baton/workspace";
import prettyBytes from "pretty-bytes";
import { note } from "../output/output.ts";
import { ProgressLine } from "../output/progress.ts";
import { markSentFrom } from "./bases.ts";

const namedPaths = 8;

function noteLeftBehind({ paths, more }: LeftBehind): void {
  if (paths.length === 0) return;
  const others = paths.splice(namedPaths).length + more;
  const list = `${paths.join(", ")}${others > 0 ? ` and ${others} more` : ""}`;
  note(`Staying behind: ${list}. To bring an ignored file, list it under \`carry\` in .baton/workspace.yaml.`);
}

/** Makes a directory's files those that a scratch session starts with, or else its agent's memory. */
export async function upload(
  client: Client,
  sessionId: string,
  root: string,
  home: string,
  tree: "start" | "agent" = "start",
): Promise<Checkpoint & { leftBehind: LeftBehind }> {
  const blobs = client.blobs(sessionId);
  const progress = new ProgressLine();
  const onProgress = (done: number, total: number): void => progress.show("sending files", done, total);
  // What git would ignore means nothing in an agent's memory.
  const include = tree === "agent" ? (): boolean => true : undefined;
  const { onSkipped, list } = listLeftBehind();
  const tracker = new Tracker({
    root,
    tree: new Map(),
    blobs,
    include,
    neverCopy: [home],
    cacheDir: join(home, "cache/git"),
    onProgress,
    onSkipped,
  });
  const checkpoint = await tracker.checkpoint().finally(() => progress.clear());
  if (checkpoint.pack.length > 0) await blobs.putPack(checkpoint.pack);
  await client.api.files.writeTree({ sessionId, tree, root: checkpoint.root });
  return { ...checkpoint, leftBehind: list() };
}

/** What --send does: uploads, and says what went and what stays behind. */
export async function seed(client: Client, sessionId: string, root: string, home: string): Promise<void> {
  const [checkpoint] = await Promise.all([
    upload(client, sessionId, root, home),
    markSentFrom(client, sessionId, root, home),
  ]);
  let files = 0;
  for (const { kind } of checkpoint.changes.changed.values()) if (kind !== "directory") files++;
  note(`Sent ${counted(files, "file")} (${prettyBytes(checkpoint.sentBytes)}) from ${root}.`);
  for (const path of checkpoint.stalePaths) note(`Not sent: ${safeLine(path)} keeps changing while it is read.`);
  noteLeftBehind(checkpoint.leftBehind);
}
