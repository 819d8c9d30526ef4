import { createHash } from "node:crypto";
import { readdirSync } from "node:fs";
import { hostname } from "node:os";
import type { Client } from "@baton/client";
import type { Session } from "@baton/protocol";
import { differingPaths, type ReadonlyTree } from "@baton/workspace";
import { ownNode, unlessMissing } from "../local.ts";

/** The last state that a directory shared with a session. */
export interface Base {
  name: string;
  tree: ReadonlyTree;
  /** False if `tree` only stands in for one that the directory doesn't have yet. */
  isStored: boolean;
}

function placeOf(root: string): string {
  return createHash("sha256").update(`${hostname()}\0${root}`).digest("hex").slice(0, 32);
}

/** A sent workspace names its path but no node. This one-entry tree tells its machine from others with that path. */
const sentFrom = (root: string): string => `base:sent:${placeOf(root)}`;

export async function markSentFrom(client: Client, sessionId: string, root: string): Promise<void> {
  const changes = { changed: [{ path: "sent", kind: "directory" as const }] };
  await client.api.files.writeTree({ sessionId, tree: sentFrom(root), changes });
}

/** Whether the directory that the session's files came from is on this machine. */
export async function isFromHere(client: Client, { id, workspace }: Session, home: string): Promise<boolean> {
  if (!workspace?.dir) return false;
  if (workspace.node) return workspace.node === ownNode(home);
  return (await client.tree(id, sentFrom(workspace.dir))).size > 0;
}

export async function findBase(client: Client, sessionId: string, root: string, isOwn: boolean): Promise<Base> {
  if (isOwn) return { name: "base", tree: await client.tree(sessionId, "base"), isStored: true };
  const name = `base:${placeOf(root)}`;
  if (!unlessMissing(() => readdirSync(root))?.length) return { name, tree: new Map(), isStored: false };
  const tree = await client.tree(sessionId, name);
  return tree.size > 0
    ? { name, tree, isStored: true }
    : { name, tree: await client.tree(sessionId, "start"), isStored: false };
}

export async function advanceBase(client: Client, sessionId: string, base: Base, to: ReadonlyTree): Promise<void> {
  const paths = differingPaths(base.isStored ? base.tree : new Map(), to);
  const changed = paths.flatMap((path) => to.get(path) ?? []);
  const changes = { changed, removed: paths.filter((path) => !to.has(path)), replace: !base.isStored };
  await client.api.files.writeTree({ sessionId, tree: base.name, changes });
}
