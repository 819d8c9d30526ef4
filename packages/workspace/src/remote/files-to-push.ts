import { existsSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { type Repository, repositoryAt } from "@baton/runtime/git-layout";
import { pathInside } from "../disk/disk.ts";
import { Git } from "../git/run.ts";
import { type Index, nulTerminated, stageFiles, submodulesIn } from "../git/uncommitted.ts";
import type { Remote } from "./remote.ts";

interface Parts {
  remote: Remote;
  /** A temporary repository with Baton's own config, which gets the new objects. */
  staging: string;
  /** The workspace, resolved. */
  root: string;
}

export interface FilesToPush {
  tree: string;
  /** Submodules and other repositories in the workspace whose work no commit of this one can hold. */
  leftOut: string[];
}

/** The agent's index knows which ignored files are tracked, and which absent ones are outside a sparse checkout. */
async function copyIndex(from: Git, to: Index, signal: AbortSignal): Promise<void> {
  const listing = await from.run(["ls-files", "-t", "--stage", "-z"], { encoding: "latin1", signal });
  const entries = Array.from(listing.matchAll(/(.) (\d+ \w+) \d\t([^\0]*)\0/g));
  const lines = entries.map(([, , entry, path]) => `${entry}\t${path}`);
  await to(["update-index", "-z", "--index-info"], nulTerminated(lines));
  const skipped = entries.filter(([, tag]) => tag === "S").map(([, , , path = ""]) => path);
  await to(["update-index", "--skip-worktree", "-z", "--stdin"], nulTerminated(skipped));
}

/** Whether a submodule has changes that are uncommitted, or commits that its own remote lacks. */
async function hasOwnWork(parts: Parts, submodule: Repository, start: string | undefined): Promise<boolean> {
  if (!pathInside(parts.root, submodule.commonDir)) return true;
  const git = new Git(submodule.worktree, submodule.gitDir);
  const ask = (...args: string[]): Promise<string | undefined> => git.ask(args, { signal: parts.remote.signal });
  const published = ["--remotes", "--tags", ...(start ? [start] : [])];
  if (await ask("rev-list", "-1", "--ignore-missing", "HEAD", "--not", ...published, "--")) return true;
  const { tree, leftOut } = await filesToPush(parts, submodule, start);
  return leftOut.length > 0 || tree !== (await ask("rev-parse", "HEAD^{tree}"));
}

/** A repository's files as they are, without what git ignores. `start` is the commit that the work began from. */
export async function filesToPush(
  parts: Parts,
  { worktree, gitDir, commonDir }: Repository,
  start: string | undefined,
): Promise<FilesToPush> {
  const { remote, staging } = parts;
  const { signal } = remote;
  const own = new Git(worktree, gitDir);
  const objects = JSON.stringify(join(commonDir, "objects"));
  const env = { GIT_DIR: staging, GIT_WORK_TREE: worktree, GIT_ALTERNATE_OBJECT_DIRECTORIES: objects };
  const git = remote.offline(worktree, env);
  const index: Index = (args, input) => git.run(args, { input, encoding: "latin1", signal });
  await rm(join(staging, "index"), { force: true });
  await copyIndex(own, index, signal);
  const exclude = join(commonDir, "info/exclude");
  const leftOut = await stageFiles(index, { excludeFile: existsSync(exclude) ? exclude : undefined });
  const tree = await index(["write-tree"]);
  for (const path of await submodulesIn(git, tree)) {
    const submodule = repositoryAt(join(worktree, path));
    const began = start && (await git.ask(["rev-parse", "--quiet", "--verify", `${start}:${path}`]));
    if (submodule && (await hasOwnWork(parts, submodule, began))) leftOut.push(path);
  }
  return { tree, leftOut };
}
