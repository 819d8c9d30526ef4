// Finds repositories as gitrepository-layout(5) describes them, without starting git.
import { constants, existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { resolvePath } from "./resolve-path.ts";

/** Every path is absolute and resolved. */
export interface Repository {
  worktree: string;
  gitDir: string;
  /** Holds the objects, hooks and config. It differs from `gitDir` in a linked worktree. */
  commonDir: string;
}

/** Git reads no larger `.git` file. */
const maxFileBytes = 1024 * 1024;

/** Undefined for anything but a small regular file: a command may have left a pipe there. */
export function readGitFile(path: string): string | undefined {
  try {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile() || stats.size > maxFileBytes) return undefined;
    return readFileSync(path, { encoding: "utf8", flag: (constants.O_RDONLY | constants.O_NONBLOCK) as never });
  } catch {
    return undefined;
  }
}

/** Where a file of one line, such as `commondir`, points from the directory that holds it. */
export function followPointer(directory: string, name: string, prefix = ""): string | undefined {
  const text = readGitFile(join(directory, name));
  if (!text?.startsWith(prefix) || text.includes("\0")) return undefined;
  try {
    return resolvePath(directory, text.slice(prefix.length).replace(/[\r\n]+$/, ""));
  } catch {
    return undefined;
  }
}

export function commonDirOf(gitDir: string): string {
  return followPointer(gitDir, "commondir") ?? gitDir;
}

export function isGitDirectory(path: string): boolean {
  if (!existsSync(join(path, "HEAD"))) return false;
  const common = commonDirOf(path);
  return existsSync(join(common, "objects")) && existsSync(join(common, "refs"));
}

/** Where the `.git` of this resolved directory leads, whether it is a directory, a link or a file. */
export function gitDirOf(worktree: string): string | undefined {
  if (!existsSync(join(worktree, ".git"))) return undefined;
  return followPointer(worktree, ".git", "gitdir: ") ?? resolvePath(worktree, ".git");
}

/** The repository whose work tree starts at this resolved directory. */
export function repositoryAt(worktree: string): Repository | undefined {
  const gitDir = gitDirOf(worktree);
  return gitDir && isGitDirectory(gitDir) ? { worktree, gitDir, commonDir: commonDirOf(gitDir) } : undefined;
}

/** The repositories that start at any of these directories, in their order. */
export function repositoriesAt(directories: readonly string[]): Repository[] {
  return directories.flatMap((directory) => repositoryAt(directory) ?? []);
}
