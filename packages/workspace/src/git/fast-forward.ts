import { join } from "node:path";
import { lstat } from "../disk/disk.ts";
import { type Git, GitError } from "./run.ts";

export interface FastForward {
  /** The user's HEAD. Absent before the first commit. */
  from: string | undefined;
  to: string;
  /** Paths in the repository whose files could not be merged. */
  conflicts: ReadonlySet<string>;
  /** Gives the index as the agent first got it, as a file. */
  baseIndex(): Promise<string>;
  dryRun: boolean;
}

const operationsUnderWay = [
  "MERGE_HEAD",
  "CHERRY_PICK_HEAD",
  "REVERT_HEAD",
  "BISECT_LOG",
  "rebase-merge",
  "rebase-apply",
];

/**
 * Moves HEAD and the index to a later commit. The files are merged already, so git never touches them. Resolves to the
 * reason if it must not be done.
 */
export async function fastForward(git: Git, options: FastForward): Promise<string | undefined> {
  const { from, to } = options;
  if (operationsUnderWay.some((name) => lstat(join(git.gitDir, name)))) return "a merge, rebase or bisect is under way";
  if (from && !(await git.contains(to, from))) return "your branch has commits that the agent's lacks";

  const old = from ?? (await git.run(["hash-object", "-t", "tree", "--stdin"]));
  const committed = parseChanges(await git.run(["diff-tree", ...raw, old, to]));
  const conflict = [...committed.keys()].find((path) => options.conflicts.has(path));
  if (conflict) return `${conflict} has a conflict`;

  // What was staged before the session left went with it. Only what was staged since could be lost.
  const stagedChanges = ["diff-index", "--cached", "--ita-invisible-in-index", ...raw, old];
  const staged = [...parseChanges(await git.run(stagedChanges))].filter(
    ([path, entry]) => committed.has(path) && committed.get(path) !== entry,
  );
  if (staged.length > 0) {
    const env = { GIT_INDEX_FILE: await options.baseIndex() };
    const stagedBefore = parseChanges((await git.ask(stagedChanges, { env })) ?? "");
    const [path] = staged.find(([name, entry]) => stagedBefore.get(name) !== entry) ?? [];
    if (path) return `you have staged other changes to ${path}`;
  }
  if (options.dryRun) return undefined;

  try {
    // The index goes first: if HEAD then fails to move, the commits' changes are merely staged.
    const input = [...committed].map(([path, entry]) => `${entry}\t${path}\0`).join("");
    await git.run(["update-index", "-z", "--index-info"], { input });
    await git.run(["update-ref", "-m", "baton: fast-forward", "HEAD", to, from ?? ""]);
  } catch (error) {
    if (error instanceof GitError) return error.message;
    throw error;
  }
  await git.ask(["update-index", "-q", "--ignore-submodules", "--refresh"]);
  return undefined;
}

const raw = ["-r", "-z", "--no-renames", "--ignore-submodules=none"];

/** Each path of a raw diff, with its new mode and object. The mode of a deleted path is zero. */
function parseChanges(output: string): Map<string, string> {
  const records = output.matchAll(/:\d+ (\d+) \w+ (\w+) \w+\0([^\0]*)\0/g);
  return new Map([...records].map(([, mode, object, path = ""]) => [path, `${mode} ${object}`]));
}
