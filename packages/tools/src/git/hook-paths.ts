import { readdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { isGitDirectory, type Repository, repositoriesAt } from "@baton/runtime/git-layout";
import { isLink, isWithin, resolvePath } from "../files/paths.ts";
import type { ResolvedPath, SessionPaths } from "../files/session-paths.ts";
import { readConfig } from "./run-git.ts";

/** Not normalised, since `..` after a link leads elsewhere. */
function from(directory: string, path: string): string {
  if (path.startsWith("~/")) return homedir() + path.slice(1);
  return path.startsWith("/") ? path : `${directory}/${path}`;
}

function linksIn(directory: string): string[] {
  try {
    return readdirSync(directory).flatMap((name) => (isLink(`${directory}/${name}`) ? `${directory}/${name}` : []));
  } catch {
    return [];
  }
}

/** Every path from which git takes hooks or settings for a repository. They may be missing, or lead through links. */
export async function hookPathsOf(repository: Repository, paths: SessionPaths): Promise<string[]> {
  const { root } = paths;
  const { worktree, gitDir, commonDir } = repository;
  // Where git is missing or refuses the config, it runs no hook either.
  const config = await readConfig(repository, { paths }).catch(() => []);
  const files = [join(commonDir, "config"), join(gitDir, "config.worktree")];
  const directories = [join(commonDir, "hooks")];
  for (const { file, key, value } of config) {
    files.push(from(root, file));
    if (value === "") continue;
    if (/^include(if\..*)?\.path$/s.test(key)) files.push(from(dirname(from(root, file)), value));
    if (key === "core.fsmonitor" && value.includes("/")) files.push(from(worktree, value));
    if (key !== "core.hookspath") continue;
    const directory = from(worktree, value);
    // Husky's hooks are in `.husky/_`, and each runs its namesake one level up.
    directories.push(directory, ...(basename(directory) === "_" ? [dirname(directory)] : []));
  }
  return [...new Set([...files, ...directories, ...directories.flatMap(linksIn)])];
}

/** What gets run whether or not the workspace is a repository: the setup command, and the user's git config. */
export function commonHookPaths(root: string): string[] {
  return [join(root, ".baton/workspace.yaml"), join(homedir(), ".gitconfig"), join(homedir(), ".config/git/config")];
}

/** For a write: puts a path in the zone `executable` if git would run or obey it, wherever in the workspace it is. */
export async function withHookZone(target: ResolvedPath, paths: SessionPaths): Promise<ResolvedPath> {
  if (target.zone !== "workspace") return target;
  const { root } = paths;
  const above = paths.upFrom(dirname(target.path));
  const named = await Promise.all(repositoriesAt(above).map((repository) => hookPathsOf(repository, paths)));
  const gitDirectories = above.filter((directory) => isWithin(root, directory) && isGitDirectory(directory));
  const hookPath = [...gitDirectories, ...named.flat(), ...commonHookPaths(root)]
    .map((path) => resolvePath("/", path))
    .find((path) => isWithin(path, target.path));
  return hookPath === undefined ? target : { ...target, zone: "executable", hookPath };
}
