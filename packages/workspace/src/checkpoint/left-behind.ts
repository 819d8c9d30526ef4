import type { Stats } from "node:fs";
import { limits } from "@baton/protocol";
import { compactTree } from "../compact/trees.ts";
import { explain, lstat } from "../disk/disk.ts";
import { Pacer } from "../disk/pacer.ts";
import { parentOf } from "../tree.ts";
import { type Visitor, Walker } from "./walker.ts";
import { readWorkspaceFile } from "./workspace-file.ts";

export interface LeftBehind {
  /** Top-most paths, the shallowest first. A directory ends in `/`. */
  paths: string[];
  /** How many others there are. */
  more: number;
}

/** Gathers the paths that a walk skips. */
export function listLeftBehind(): { onSkipped: Visitor["skipped"]; list(): LeftBehind } {
  const skipped = new Map<string, string>();
  function list(): LeftBehind {
    const paths = [...skipped]
      .filter(([path]) => !skipped.has(parentOf(path)))
      .map(([path, shown]) => ({ shown, depth: path.split("/").length }))
      .sort((a, b) => a.depth - b.depth || (a.shown < b.shown ? -1 : 1))
      .map(({ shown }) => shown);
    const more = paths.splice(limits.maxLeftBehindPaths).length;
    return { paths, more };
  }
  return { list, onSkipped: (path, stats) => skipped.set(path, stats?.isDirectory() ? `${path}/` : path) };
}

/** What is in a directory and will not follow its session to another node. */
export async function leftBehind(options: {
  root: string;
  neverCopy?: readonly string[] | undefined;
}): Promise<LeftBehind> {
  const { onSkipped, list } = listLeftBehind();
  try {
    const { carry } = await readWorkspaceFile(options.root);
    await new Walker(options.root, options.neverCopy ?? [], compactTree()).walk(
      {
        pacer: new Pacer(),
        withoutGit: true,
        found: () => undefined,
        skipped: onSkipped,
      },
      carry,
    );
  } catch (error) {
    throw explain(error, `Can't list ${options.root}`);
  }
  return list();
}

/** Whether a checkpoint taken at `storedAtMs` holds all that is in a directory. In doubt it doesn't. */
export async function holdsOnlyCopies(
  root: string,
  storedAtMs: number,
  neverCopy: readonly string[],
): Promise<boolean> {
  const skipped = (): never => {
    throw new Error("A path is in no checkpoint.");
  };
  // Only the kernel sets this time, so no command can hide a change from it.
  const found = (_: unknown, stats: Stats): void => {
    if (!stats.isDirectory() && stats.ctimeMs > storedAtMs) skipped();
  };
  try {
    const { carry } = await readWorkspaceFile(root);
    await new Walker(root, neverCopy, compactTree()).walk({ pacer: new Pacer(), found, skipped }, carry);
    return true;
  } catch {
    return !lstat(root);
  }
}
