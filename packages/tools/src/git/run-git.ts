import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { limits } from "@baton/protocol";
import type { Repository } from "@baton/runtime/git-layout";
import { helperEnvironment } from "../files/helper-environment.ts";
import type { SessionPaths } from "../files/session-paths.ts";
import { helperCommand } from "../isolation/guest.ts";

interface GitOptions {
  paths: SessionPaths;
  timeoutMs?: number;
  /** Settings that override the repository's. */
  config?: [key: string, value: string][];
}

export async function runGit(repository: Repository, args: string[], options: GitOptions): Promise<string> {
  const { paths, timeoutMs = limits.toolTimeoutMs, config = [] } = options;
  const { root } = paths;
  const env: NodeJS.ProcessEnv = {
    ...helperEnvironment(root),
    LC_ALL: "C",
    GIT_DIR: repository.gitDir,
    GIT_WORK_TREE: repository.worktree,
    GIT_OPTIONAL_LOCKS: "0",
    // A partial clone would otherwise fetch, with whatever command its config names.
    GIT_ALLOW_PROTOCOL: "",
    GIT_CONFIG_COUNT: String(config.length),
  };
  for (const [index, [key, value]] of config.entries()) {
    Object.assign(env, { [`GIT_CONFIG_KEY_${index}`]: key, [`GIT_CONFIG_VALUE_${index}`]: value });
  }
  const settings = { cwd: root, env, timeout: timeoutMs, maxBuffer: limits.spillFileBytes };
  const [program, ...prefix] = helperCommand(paths, root, "git");
  return (await promisify(execFile)(program, [...prefix, ...args], settings)).stdout;
}

export interface ConfigEntry {
  /** The file that sets it. */
  file: string;
  /** Its section and name are in lower case. */
  key: string;
  value: string;
}

/** Every setting that applies to the repository, with includes followed. Runs nothing that the settings name. */
export async function readConfig(repository: Repository, options: GitOptions): Promise<ConfigEntry[]> {
  const listing = await runGit(repository, ["config", "--list", "--show-origin", "-z"], options);
  const entries = listing.matchAll(/(?:^|(?<=\0))file:([^\0]*)\0([^\n\0]*)\n?([^\0]*)\0/g);
  return Array.from(entries, ([, file = "", key = "", value = ""]) => ({ file, key, value }));
}
