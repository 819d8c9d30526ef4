import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { lstat, readSettings, realPath, type Stamp, sameStamp, settledStamp } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";
import { readConfig, type Setting, settingOf } from "./config.ts";
import { addTrackedPaths } from "./index-file.ts";

/** Where a `.git` file points. */
export function parseGitFile(text: string): string | undefined {
  return /^gitdir: (.+)/.exec(text)?.[1];
}

/** A repository on this machine, read without git. */
export interface Repository {
  /** Holds HEAD and the index. */
  gitDir: string;
  /** Holds objects, branches and config. It differs from `gitDir` in a linked worktree. */
  commonDir: string;
  config: Setting[];
}

/** The repository whose working tree begins at this directory. */
export function openRepository(worktree: string): Repository | undefined {
  const dotGit = join(worktree, ".git");
  if (!lstat(dotGit)) return undefined;
  const gitDir = realPath(resolve(worktree, parseGitFile(readSettings(dotGit)) ?? ".git"));
  if (!lstat(join(gitDir, "HEAD"))) return undefined;
  const commonDir = realPath(resolve(gitDir, readSettings(join(gitDir, "commondir")).trim()));
  return { gitDir, commonDir, config: readConfig(join(commonDir, "config")) };
}

/**
 * Whether the repository names this directory as a worktree or submodule of its own. Anyone who can write a `.git` file
 * can point it anywhere, so that file alone is no leave to copy.
 */
export function pointsBack({ gitDir, commonDir, config }: Repository, worktree: string): boolean {
  const isHere = (path: string | undefined): boolean => !!path && realPath(resolve(gitDir, path)) === worktree;
  if (gitDir === commonDir) return isHere(settingOf(config, "core.worktree"));
  return (
    dirname(gitDir) === join(commonDir, "worktrees") && isHere(dirname(readSettings(join(gitDir, "gitdir")).trim()))
  );
}

export interface Tracked {
  stamp: Stamp | undefined;
  paths: ReadonlySet<string>;
}

/** The paths in a repository's index, which is parsed again only if it changed. */
export async function readTracked(repository: Repository, last: Tracked | undefined, pacer: Pacer): Promise<Tracked> {
  const { gitDir, config } = repository;
  const stats = lstat(join(gitDir, "index"));
  if (last && sameStamp(last.stamp, stats)) return last;
  const paths = new Set<string>();
  if (!stats?.isFile()) return { stamp: undefined, paths };
  const stamp = settledStamp(stats, Date.now());
  const hashBytes = settingOf(config, "extensions.objectformat") === "sha256" ? 32 : 20;
  // A split index keeps most of its names in a second file.
  const shared = readdirSync(gitDir, { withFileTypes: true }).filter(
    (file) => file.isFile() && file.name.startsWith("sharedindex."),
  );
  for (const name of ["index", ...shared.map((file) => file.name)]) {
    await addTrackedPaths(paths, await readFile(join(gitDir, name)), hashBytes, pacer);
  }
  return { stamp, paths };
}
