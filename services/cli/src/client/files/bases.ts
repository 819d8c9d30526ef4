import { createHash } from "node:crypto";
import { realpathSync } from "node:fs";
import { hostname } from "node:os";
import { resolve } from "node:path";
import type { Client } from "@baton/client";
import { fromWireEvents, type Session } from "@baton/protocol";
import { DirectoryRecord, differingPaths, type PullOptions, type ReadonlyTree, uploadTree } from "@baton/workspace";
import { ownNode, unlessMissing } from "../local.ts";
import { readTree } from "./trees.ts";

export function real(path: string): string {
  return unlessMissing(() => realpathSync(path)) ?? resolve(path);
}

function placeOf(root: string): string {
  return createHash("sha256").update(`${hostname()}\0${root}`).digest("hex").slice(0, 32);
}

/** A sent workspace names its path but no node. This one-entry tree tells its machine from others with that path. */
const sentFrom = (root: string): string => `base:sent:${placeOf(root)}`;

export async function markSentFrom(client: Client, sessionId: string, root: string, home: string): Promise<void> {
  new DirectoryRecord(home, sessionId, root).save();
  const changes = { changed: [{ path: "sent", kind: "directory" as const }] };
  await client.api.files.writeTree({ sessionId, tree: sentFrom(root), changes });
}

/** Whether this is the directory that the session's files came from. */
export async function isOwn(client: Client, { id, workspace }: Session, root: string, home: string): Promise<boolean> {
  if (!workspace?.dir || real(workspace.dir) !== root) return false;
  if (workspace.node) return workspace.node === ownNode(home);
  return (await readTree(client, id, sentFrom(workspace.dir))).size > 0;
}

/** Whether the session changed files before its first checkpoint, as one does that began in a fixed directory. */
export async function workedBeforeStart(client: Client, { id, workspace }: Session): Promise<boolean> {
  if (workspace?.kind !== "portable") return false;
  for (let after = 0; ; ) {
    const events = fromWireEvents((await client.api.sessions.read({ sessionId: id, after })).events);
    const first = events.find(
      (event) => event.type === "call_started" || (event.type === "checkpoint" && !event.problem),
    );
    if (first || events.length === 0) return first?.type === "call_started";
    after = events.at(-1)?.seq ?? 0;
  }
}

/** What a pull into this directory starts from, and how its base moves on. */
export async function pullOptionsFor(
  client: Client,
  session: Session,
  { root, home, own }: { root: string; home: string; own: boolean },
): Promise<PullOptions> {
  const sessionId = session.id;
  const name = own ? "base" : `base:${placeOf(root)}`;
  const [base, theirs] = await Promise.all([readTree(client, sessionId, name), readTree(client, sessionId, "current")]);
  const blobs = client.blobs(sessionId);
  return {
    home,
    sessionId,
    root,
    base,
    theirs,
    blobs,
    start: async () => ({
      tree: await readTree(client, sessionId, "start"),
      isUntouched: !(await workedBeforeStart(client, session)),
    }),
    async saveBase(to: ReadonlyTree): Promise<void> {
      if (to.size === base.size && differingPaths(base, to).length === 0) return;
      await client.api.files.writeTree({ sessionId, tree: name, root: await uploadTree(to, blobs) });
    },
  };
}
