import { execFile } from "node:child_process";
import { basename, dirname, join } from "node:path";
import { limits } from "@baton/protocol";
import { followPointer, isGitDirectory, type Repository, readGitFile, repositoriesAt } from "@baton/runtime/git-layout";
import pLimit from "p-limit";
import { helperEnvironment } from "../files/helper-environment.ts";
import { isWithin, resolvePath } from "../files/paths.ts";
import type { SessionPaths } from "../files/session-paths.ts";
import { commonHookPaths, hookPathsOf } from "../git/hook-paths.ts";

/** The repositories that a workspace had before a turn's first confined command. */
export interface Survey {
  /** The one that the root is in comes first. */
  repositories: Repository[];
  /** Those of `repositories`, and any others in the workspace, such as bare ones. */
  gitDirectories: Set<string>;
  /** The root's repository, if its git directory lies outside the workspace and may be written all the same. */
  outer?: Repository;
  hookPaths: string[];
}

export interface Found {
  /** Directories with an entry named `.git`, of any kind. */
  workTrees: string[];
  /** Git directories under other names. */
  gitDirectories: string[];
}

/** In another process, since a workspace can hold millions of files. Ignore rules don't count: a command can change them. */
export function findRepositories(directory: string, paths: SessionPaths): Promise<Found> {
  const skipped = paths
    .secretsUnder(directory)
    .flatMap((path) => ["-path", path.replace(/[\\*?[]/g, "\\$&"), "-prune", "-o"]);
  const args = [directory, ...skipped, ..."-name .git -prune -print0 -o -name HEAD -print0".split(" ")];
  const options = {
    env: helperEnvironment(paths.root),
    timeout: limits.toolTimeoutMs,
    maxBuffer: limits.spillFileBytes,
  };
  return new Promise((resolve, reject) => {
    execFile("find", args, options, (error, stdout) => {
      // Status 1 is for a directory that it could not read.
      if (error && error.code !== 1) {
        const cause = error.killed ? "it is too large" : error.message;
        return reject(new Error(`The sandbox could not search the workspace for repositories: ${cause}.`));
      }
      const holding = (name: string): string[] =>
        stdout.split("\0").flatMap((path) => (basename(path) === name ? dirname(path) : []));
      resolve({ workTrees: holding(".git").sort(), gitDirectories: holding("HEAD").filter(isGitDirectory) });
    });
  });
}

/** The work tree that a git directory's own config names, as a submodule's does. */
export function configuredWorkTree(gitDir: string): string | undefined {
  const named = /^\s*worktree\s*=\s*"?(.*?)"?\s*$/im.exec(readGitFile(join(gitDir, "config")) ?? "")?.[1];
  return named === undefined ? undefined : resolvePath(gitDir, named);
}

/** Whether the git directory names this work tree as its own, as that of a linked worktree or a submodule does. */
export function pointsBack({ worktree, gitDir, commonDir }: Repository): boolean {
  if (gitDir === commonDir) return configuredWorkTree(gitDir) === worktree;
  const isRegistered = dirname(gitDir) === join(commonDir, "worktrees");
  return isRegistered && followPointer(gitDir, "gitdir") === join(worktree, ".git");
}

/** A `.git` file can name any repository. It opens only one that is meant for this work tree. */
function isOwnGitDirectory(repository: Repository): boolean {
  const { worktree, gitDir, commonDir } = repository;
  if (commonDir === join(worktree, ".git") || pointsBack(repository)) return true;
  // `--separate-git-dir` leaves no pointer back, so it is recognised by having no other work tree.
  const isBare = /^\s*bare\s*=\s*true/im.test(readGitFile(join(gitDir, "config")) ?? "");
  const hasOther = basename(gitDir) === ".git" || configuredWorkTree(gitDir) !== undefined;
  return gitDir === commonDir && !isBare && !hasOther;
}

export async function surveyWorkspace(paths: SessionPaths): Promise<Survey> {
  const { root } = paths;
  const found = await findRepositories(root, paths);
  const enclosing = repositoriesAt(paths.upFrom(root));
  const repositories = [...enclosing, ...repositoriesAt(found.workTrees.filter((worktree) => worktree !== root))];
  const limit = pLimit(limits.maxConcurrentSearches);
  const hookPaths = await Promise.all(repositories.map((repository) => limit(hookPathsOf, repository, paths)));
  const used = repositories.flatMap(({ gitDir, commonDir }) => [gitDir, commonDir]);
  const [own] = enclosing;
  const isOuter =
    own !== undefined &&
    paths.locate(own.commonDir).zone === "outside" &&
    paths.secretsUnder(own.commonDir).length === 0 &&
    !isWithin(root, own.commonDir) &&
    isOwnGitDirectory(own);
  return {
    repositories,
    gitDirectories: new Set([...used, ...found.gitDirectories]),
    outer: isOuter ? own : undefined,
    hookPaths: [...new Set([...commonHookPaths(root), ...hookPaths.flat()])],
  };
}
