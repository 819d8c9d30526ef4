import { realpathSync } from "node:fs";
import { basename, dirname, join, resolve, sep } from "node:path";
import { BatonError, type CreateRequest, isWithinCap, type Session } from "@baton/protocol";
import { unlessMissing } from "../../client/local.ts";

// What the calling agent may do. The user's flags are the most that it gets.

/** Without --permissions, new sessions get the cluster's default, which a client can't see. */
const assumedLevel = "ask";

export function levelOf(granted: CreateRequest): string {
  return granted.settings?.permissions || assumedLevel;
}

/** What a session may do that one made from `granted` may not. Sending it a prompt would lend the caller that power. */
export function excessOf({ settings, workspace, placement }: Session, granted: CreateRequest): string | undefined {
  const level = settings?.permissions ?? "full";
  if (!isWithinCap(level, levelOf(granted))) return `has --permissions ${level}`;
  const rule = settings?.allow.find((allowed) => !granted.settings?.allow.includes(allowed));
  if (rule) return `allows ${rule}`;
  const lifted = granted.settings?.deny.find((denied) => !settings?.deny.includes(denied));
  if (lifted) return `doesn't deny ${lifted}`;
  for (const limit of ["maxCostUsd", "maxRounds"] as const) {
    const most = granted.settings?.[limit];
    if (most && (settings?.[limit] || Number.POSITIVE_INFINITY) > most) return "has a higher limit on cost or rounds";
  }
  const isSameDirectory = workspace?.dir === granted.workspace?.dir && workspace?.node === granted.workspace?.node;
  if (workspace?.kind !== "scratch" && !isSameDirectory) return `works in ${workspace?.dir} on ${workspace?.node}`;
  const { node, labels = {} } = granted.placement ?? {};
  const isPlacedAlike = Object.entries(labels).every(([key, value]) => placement?.labels[key] === value);
  if ((node && placement?.node !== node) || !isPlacedAlike) return "may run on other nodes";
  return undefined;
}

/** An agent's own commands, such as /logout, are as much the user's as Baton's are. */
export function checkPlainText(text: string): string {
  if (!/^\s*\/[\w:-]+(\s|$)/.test(text)) return text;
  throw new BatonError("invalid", "Slash commands are the user's to give. Send a plain message.");
}

function realPath(path: string): string {
  return unlessMissing(() => realpathSync(path)) ?? join(realPath(dirname(path)), basename(path));
}

/** A directory at or below the current one, judged after links are followed. */
export function directoryWithin(dir: string): string {
  const root = realpathSync(".");
  const path = realPath(resolve(dir));
  const parts = path.slice(root.length).toLowerCase().split(sep);
  // A file in .git can be a hook.
  if (join(path, sep).startsWith(join(root, sep)) && !parts.includes(".git")) return path;
  throw new BatonError("invalid", `Files can be pulled only into ${root} or a directory below it, outside .git.`);
}
