import { lstat, readdir } from "node:fs/promises";
import { join } from "node:path";
import type { Config } from "@baton/config";
import { limits, retentionTickMs } from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import type { NodeTools } from "@baton/tools";
import { holdsOnlyCopies, removeTree } from "@baton/workspace";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";
import type { FixedHistory } from "./fixed-history.ts";
import { ownedPaths } from "./workspace.ts";
import type { Workspaces } from "./workspaces.ts";

interface Node {
  home: string;
  config: Config;
  clock: Clock;
  link: Link;
  tools: NodeTools;
  agents: { purge(sessionId: string): Promise<void> };
  workspaces: Workspaces;
  history: FixedHistory;
  /** Aborted when the executor stops. */
  closing: AbortSignal;
  log: Logger;
}

const modifiedMs = async (path: string): Promise<number | undefined> =>
  (await lstat(path).catch(() => undefined))?.mtimeMs;

/** The names in a directory of the home that have not changed for `keepMs`. */
async function staleIn({ home, clock }: Node, directory: string, keepMs: number): Promise<string[]> {
  const stale: string[] = [];
  for (const name of await readdir(join(home, directory)).catch(() => [])) {
    if (((await modifiedMs(join(home, directory, name))) ?? Infinity) < clock.now() - keepMs) stale.push(name);
  }
  return stale;
}

async function removeStale(node: Node, directory: string, keepMs: number): Promise<void> {
  for (const name of await staleIn(node, directory, keepMs)) {
    await removeTree(join(node.home, directory, name));
  }
}

/** Whether a checkpoint can bring back all that is in a session's directory, or the rest may go too. */
async function isDispensable({ home, config, clock }: Node, id: string): Promise<boolean> {
  const { root, marker } = ownedPaths(home, id);
  const storedAtMs = (await modifiedMs(marker)) ?? (await modifiedMs(root));
  if (storedAtMs === undefined || storedAtMs < clock.now() - config.retention.leftoverMs) return true;
  return holdsOnlyCopies(root, storedAtMs, [home]);
}

async function cleanUp(node: Node): Promise<void> {
  const { config, link, tools, agents, workspaces, history, closing } = node;
  const { scratchMs: keepMs, leftoverMs } = config.retention;
  await history.expire(leftoverMs);
  await removeStale(node, "cache/git", keepMs);
  await removeStale(node, "cache/repositories", keepMs);
  await removeStale(node, "displaced", leftoverMs);
  for (const name of await readdir(join(node.home, "workspaces")).catch(() => [])) {
    if (name.endsWith(".aside")) await removeStale(node, join("workspaces", name), leftoverMs);
  }
  const names = (
    await Promise.all(["workspaces", "spill", "private"].map((each) => staleIn(node, each, keepMs)))
  ).flat();
  const ids: string[] = [];
  for (const id of new Set(names.flatMap((name) => /^[0-9a-f]+(?=\.(?!aside$)|$)/.exec(name) ?? []))) {
    if (!workspaces.isInUse(id) && (await isDispensable(node, id))) ids.push(id);
  }
  // Only the registry knows whether a directory is in use, and whether its checkpoint is good.
  while (ids.length > 0) {
    const request = { sessionIds: ids.splice(0, limits.maxListPage), keepMs };
    for (const id of (await link.call("releaseScratch", request, closing)).sessionIds) {
      if (tools.hasBackground(id) || workspaces.isInUse(id)) continue;
      await Promise.all([workspaces.discard(id), tools.purge(id), agents.purge(id)]);
    }
  }
}

/** Removes old files until the node closes. What exists nowhere else goes only if the config says so. */
export async function keepClean(node: Node): Promise<void> {
  const { config, clock, closing, log } = node;
  const tickMs = retentionTickMs(Math.min(config.retention.scratchMs, config.retention.leftoverMs));
  while (!closing.aborted) {
    await sleep(clock, tickMs, closing)
      .then(() => cleanUp(node))
      .catch((err) => closing.aborted || log.warn({ err }, "Old files could not be removed"));
  }
}
