import { statSync } from "node:fs";
import { limits } from "@baton/protocol";
import { type Repository, readGitFile, repositoriesAt } from "@baton/runtime/git-layout";
import type { SessionPaths } from "../files/session-paths.ts";
import { readConfig, runGit } from "./run-git.ts";

const statusArguments = "status --short --branch --no-renames --untracked-files=normal --ignore-submodules=dirty -- .";

/** The branch and a short status of the workspace, for the model. Empty outside a repository. */
export async function describeRepository(paths: SessionPaths): Promise<string> {
  const [repository] = repositoriesAt(paths.upFrom(paths.root));
  // A guest's `.git` file can name another session's repository.
  if (!repository || (paths.isGuest && paths.locate(repository.gitDir).zone === "forbidden")) return "";
  const { timeoutMs, lines: maxLines } = limits.gitStatus;
  try {
    if (isLargeCopy(repository)) return describeBranch(repository);
    // Nobody approves this command, so it must not run the monitor or the filters that the repository's config names.
    const filters = (await readConfig(repository, { paths, timeoutMs })).filter(({ key }) => key.startsWith("filter."));
    const config: [string, string][] = [
      ...filters.map(({ key }): [string, string] => [key, ""]),
      ["core.fsmonitor", ""],
      ["core.quotePath", "false"],
      ["color.status", "false"],
    ];
    const status = await runGit(repository, statusArguments.split(" "), { paths, timeoutMs, config });
    const [branch = "", ...changes] = status.trimEnd().split("\n");
    const more = changes.length > maxLines ? [`[And ${changes.length - maxLines} more.]`] : [];
    const body = changes.length > 0 ? [...changes.slice(0, maxLines), ...more] : ["[No changes.]"];
    return ["`git status --short --branch`, as this turn began:", branch, ...body].join("\n");
  } catch {
    return describeBranch(repository);
  }
}

/** An index that was dated back came with a restore. Its file times are another machine's, and match no file here. */
function isLargeCopy({ gitDir }: Repository): boolean {
  const index = statSync(`${gitDir}/index`, { throwIfNoEntry: false });
  return (
    index !== undefined && index.size > limits.gitStatus.maxCopiedIndexBytes && index.ctimeMs - index.mtimeMs > 1000
  );
}

function describeBranch({ gitDir }: Repository): string {
  const branch = /^ref: refs\/heads\/([^.].*)/.exec(readGitFile(`${gitDir}/HEAD`) ?? "")?.[1];
  return `The workspace is in a git repository${branch ? `, on the branch ${branch}` : ""}. Its status was not read.`;
}
