import { basename, join } from "node:path";
import { hasEntry } from "../files/paths.ts";
import type { SessionPaths } from "../files/session-paths.ts";
import type { Mounts } from "../isolation/mounts.ts";
import { holdPlaceholders } from "./placeholders.ts";
import { Repairs, trace } from "./repairs.ts";
import { configuredWorkTree, type Survey } from "./survey.ts";

/** Each takes seven mounts, and bubblewrap's time grows with the square of their number. Further ones are read-only. */
const maxWritableRepositories = 32;

/**
 * Keeps a command from leaving anything for git or Baton to run later. Returns the function to call when its last
 * process has ended, which undoes what no mount could prevent, and says what that was.
 */
export function guardGit(paths: SessionPaths, survey: Survey, mounts: Mounts): () => Promise<string[]> {
  const { guarded, release } = guardGitDirectories(survey, mounts);
  try {
    const entries = survey.repositories.map(({ worktree }) => join(worktree, ".git"));
    const traces = [...new Set([...entries, ...guarded, ...survey.hookPaths])].map(trace);
    for (const { resolved, links } of traces) {
      if (!survey.gitDirectories.has(resolved)) mounts.protect(resolved);
      for (const path of [resolved, ...links.keys()]) mounts.pinDirectoriesAbove(path);
    }
    return async (): Promise<string[]> => {
      const repairs = new Repairs(paths, mounts);
      for (const each of traces) await repairs.attempt(each.path, () => repairs.restore(each));
      release();
      await repairs.attempt(paths.root, () => repairs.disarmNewRepositories(paths.root, survey));
      return repairs.notes;
    };
  } catch (error) {
    release();
    throw error;
  }
}

/** Lets git work in the repositories that are checked out. Returns the paths in them that must stay as they are. */
function guardGitDirectories(survey: Survey, mounts: Mounts): { guarded: string[]; release(): void } {
  // With a placeholder for `commondir` in it, git ignores `core.worktree`, and would work on the wrong files.
  const usable = survey.repositories.filter(
    ({ worktree, gitDir }) =>
      mounts.accessTo(gitDir) === "write" &&
      (basename(gitDir) !== ".git" || (configuredWorkTree(gitDir) ?? worktree) === worktree),
  );
  const used = usable.slice(0, maxWritableRepositories).flatMap((each) => [each.commonDir, each.gitDir]);
  const writable = new Set(used.filter((directory) => mounts.accessTo(directory) === "write"));
  for (const directory of survey.gitDirectories) mounts.protect(directory);
  const held = [...writable].map((directory) => {
    const placeholders = holdPlaceholders(directory);
    if (placeholders.paths.every(hasEntry)) mounts.set(directory, "write");
    return placeholders;
  });
  return {
    guarded: [...held.flatMap(({ paths }) => paths), ...[...writable].map((directory) => join(directory, "gitdir"))],
    release(): void {
      for (const { release } of held) release();
    },
  };
}
