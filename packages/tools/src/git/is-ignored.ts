import { dirname } from "node:path";
import { repositoriesAt } from "@baton/runtime/git-layout";
import type { SessionPaths } from "../files/session-paths.ts";
import { runGit } from "./run-git.ts";

/** Whether git ignores this file. False outside a repository, and where git gives no answer. */
export async function isIgnored(path: string, paths: SessionPaths): Promise<boolean> {
  const [repository] = repositoriesAt(paths.upFrom(dirname(path)));
  if (!repository) return false;
  const options = { paths, config: [["core.fsmonitor", ""]] as [string, string][] };
  return runGit(repository, ["check-ignore", "--quiet", "--", path], options).then(
    () => true,
    () => false,
  );
}
