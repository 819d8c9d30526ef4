import { readdirSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import type { StringTable } from "@baton/packs";
import { commonDirOf, gitDirOf, type Repository as Layout } from "@baton/runtime/git-layout";
import { flagCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import { lstat, readSettings, realPath, type Stamp, sameStamp, settledStamp } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";
import { readConfig, type Setting, settingOf } from "./config.ts";
import { addTrackedPaths } from "./index-file.ts";

/** Where a `.git` file points. */
export function parseGitFile(text: string): string | undefined {
  return /^gitdir: (.+)/.exec(text)?.[1];
}

/** A repository on this machine, read without git. */
export interface Repository extends Layout {
  config: Setting[];
}

/** The repository whose working tree begins at this directory. */
export function openRepository(worktree: string): Repository | undefined {
  const gitDir = lstat(join(worktree, ".git")) && gitDirOf(realPath(worktree));
  return gitDir ? openGitDir(gitDir, worktree) : undefined;
}

export function openGitDir(gitDir: string, worktree = gitDir): Repository | undefined {
  if (!lstat(join(gitDir, "HEAD"))) return undefined;
  const commonDir = commonDirOf(realPath(gitDir));
  return { worktree, gitDir, commonDir, config: readConfig(join(commonDir, "config")) };
}

/** The nearest repository that begins at this directory or above it. */
export function repositoryAround(directory: string): Repository | undefined {
  const parent = dirname(directory);
  return openRepository(directory) ?? (parent === directory ? undefined : repositoryAround(parent));
}

/**
 * Whether a git directory that lies elsewhere is this worktree's own. A `.git` file can point anywhere, and must
 * not get some other project's repository copied.
 */
export function belongsToWorktree({ worktree, gitDir, commonDir, config }: Repository): boolean {
  const isHere = (path: string): boolean => realPath(resolve(gitDir, path)) === worktree;
  if (gitDir !== commonDir) {
    const pointer = readSettings(join(gitDir, "gitdir")).trim();
    return dirname(gitDir) === join(commonDir, "worktrees") && isHere(dirname(pointer));
  }
  const named = settingOf(config, "core.worktree");
  // `--separate-git-dir` makes one that names no worktree.
  return named ? isHere(named) : basename(gitDir) !== ".git" && settingOf(config, "core.bare") !== "true";
}

export function hashBytesOf(config: readonly Setting[]): number {
  return settingOf(config, "extensions.objectformat") === "sha256" ? 32 : 20;
}

export interface Tracked {
  stamp: Stamp | undefined;
  paths: PathMap<true>;
}

/** The paths in a repository's index, which is parsed again only if it changed. */
export async function readTracked(
  repository: Repository,
  last: Tracked | undefined,
  table: StringTable,
  pacer: Pacer,
): Promise<Tracked> {
  const { gitDir, config } = repository;
  const stats = lstat(join(gitDir, "index"));
  if (last && sameStamp(last.stamp, stats)) return last;
  const paths = new PathMap(flagCodec, table);
  if (!stats?.isFile()) return { stamp: undefined, paths };
  const stamp = settledStamp(stats, Date.now());
  // A split index keeps most of its names in a second file.
  const shared = readdirSync(gitDir, { withFileTypes: true }).filter(
    (file) => file.isFile() && file.name.startsWith("sharedindex."),
  );
  for (const name of ["index", ...shared.map((file) => file.name)]) {
    await addTrackedPaths(paths, await readFile(join(gitDir, name)), hashBytesOf(config), pacer);
  }
  return { stamp, paths };
}

/** Whether the repository may lack objects that a remote has promised. */
export function isPartialClone({ config }: Repository): boolean {
  return config.some(({ name }) => /^(extensions\.partialclone|remote\..+\.promisor)$/.test(name));
}

/** The repository that git would take a local URL's path for. */
export function repositoryNamed(path: string): Repository | undefined {
  const open = (directory: string): Repository | undefined =>
    openRepository(directory) ?? openGitDir(realPath(directory));
  return open(path) ?? open(`${path}.git`);
}
