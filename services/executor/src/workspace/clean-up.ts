import { readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Config } from "@baton/config";
import { limits, retentionTickMs } from "@baton/protocol";
import type { NodeTools } from "@baton/tools";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";
import type { FixedHistory } from "./fixed-history.ts";
import type { Workspaces } from "./workspaces.ts";

interface Node {
  home: string;
  config: Config;
  link: Link;
  tools: NodeTools;
  workspaces: Workspaces;
  history: FixedHistory;
  /** Aborted when the executor stops. */
  closing: AbortSignal;
  log: Logger;
}

/** The names in `directory` that have not changed for `keepMs`. */
async function staleIn(directory: string, keepMs: number): Promise<string[]> {
  const stale: string[] = [];
  for (const name of await readdir(directory).catch(() => [])) {
    const stats = await stat(join(directory, name)).catch(() => undefined);
    if (stats && stats.mtimeMs < Date.now() - keepMs) stale.push(name);
  }
  return stale;
}

async function cleanUp({ home, config, link, tools, workspaces, history, closing }: Node): Promise<void> {
  const keepMs = config.retention.scratchMs;
  await history.expire(keepMs);
  for (const name of await staleIn(join(home, "displaced"), keepMs)) {
    await rm(join(home, "displaced", name), { recursive: true, force: true });
  }
  const names = [...(await staleIn(join(home, "workspaces"), keepMs)), ...(await staleIn(join(home, "spill"), keepMs))];
  const ids = [...new Set(names.flatMap((name) => /^[0-9a-f]+(?=\.|$)/.exec(name) ?? []))];
  // Only the registry knows whether a directory is in use, and whether its checkpoint is good.
  while (ids.length > 0) {
    const request = { sessionIds: ids.splice(0, limits.maxListPage), keepMs };
    for (const id of (await link.call("releaseScratch", request, closing)).sessionIds) {
      if (tools.hasBackground(id) || workspaces.isInUse(id)) continue;
      await Promise.all([workspaces.discard(id), tools.purge(id)]);
    }
  }
}

/** Removes old scratch directories, what restores and merges set aside, spill files and histories, until the node closes. */
export async function keepClean(node: Node): Promise<void> {
  const { config, closing, log } = node;
  const tickMs = retentionTickMs(config.retention.scratchMs);
  while (await sleep(tickMs, true, { signal: closing }).catch(() => false)) {
    await cleanUp(node).catch((err) => closing.aborted || log.warn({ err }, "Old files could not be removed"));
  }
}
