import { join } from "node:path";
import type { Staging } from "../../content/staging.ts";
import { lstat } from "../../disk/disk.ts";
import { utf8 } from "../../git/objects.ts";
import type { Git } from "../../git/run.ts";
import type { ReadonlyTree } from "../../tree.ts";
import { filesIn, indexFiles } from "./stored.ts";

/** By path, in Latin-1. Each side is a mode and an object, and the mode of an absent path is zero. */
export type Changes = Map<string, { from: string; to: string }>;

const latin1 = { encoding: "latin1" } as const;
const raw = ["-r", "-z", "--no-renames", "--ignore-submodules=none"];

function parseChanges(output: string): Changes {
  const records = output.matchAll(/:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]*)\0/g);
  return new Map(
    Array.from(records, ([, fromMode, toMode, from, to, path = ""]) => [
      path,
      { from: `${fromMode} ${from}`, to: `${toMode} ${to}` },
    ]),
  );
}

/** Either side may be absent, as before a first commit. */
export async function changesBetween(git: Git, from: string | undefined, to: string | undefined): Promise<Changes> {
  if (from === to) return new Map();
  const sides = [from ?? (await git.emptyTree()), to ?? (await git.emptyTree())];
  return parseChanges(await git.run(["diff-tree", ...raw, ...sides], latin1));
}

/** What the user has staged. */
export async function stagedChanges(git: Git, head: string | undefined): Promise<Changes> {
  const args = ["diff-index", "--cached", "--ita-invisible-in-index", ...raw, head ?? (await git.emptyTree())];
  return parseChanges(await git.run(args, latin1));
}

type IndexEntry = [path: string, entry: string];

export async function setInIndex(git: Git, entries: readonly IndexEntry[]): Promise<void> {
  const input = entries.map(([path, entry]) => `${entry}\t${path}\0`).join("");
  const skipped = await outsideCheckout(git, entries);
  await git.run(["update-index", "-z", "--index-info"], { ...latin1, input });
  if (skipped.length === 0) return;
  const paths = skipped.map((path) => `${path}\0`).join("");
  await git.run(["update-index", "--skip-worktree", "-z", "--stdin"], { ...latin1, input: paths });
}

/** Those that a sparse checkout leaves out. Without their mark they would look deleted, and `commit -a` would delete them. */
async function outsideCheckout(git: Git, entries: readonly IndexEntry[]): Promise<string[]> {
  const absent = entries
    .filter(([path, entry]) => !/^0+ /.test(entry) && !lstat(join(git.worktree, utf8(path))))
    .map(([path]) => path);
  if (absent.length === 0 || (await git.ask(["config", "--bool", "core.sparseCheckout"])) !== "true") return [];
  const listing = (await git.run(["ls-files", "-t", "-z"], latin1)).split("\0");
  const checkedOut = new Set(listing.filter((line) => !line.startsWith("S ")).map((line) => line.slice(2)));
  return absent.filter((path) => !checkedOut.has(path));
}

/** What a stored index holds, as a tree. Of a path with a merge conflict it takes the side that was checked out. */
export async function treeOfIndex(
  git: Git,
  tree: ReadonlyTree,
  gitDir: string,
  staging: Staging,
): Promise<string | undefined> {
  const files = filesIn(tree, gitDir, indexFiles);
  if (files.length === 0) return undefined;
  await staging.fetch(files);
  const env = { GIT_INDEX_FILE: staging.at("index") };
  // Otherwise git would write a part of this index into the user's repository.
  const unsplit = ["-c", "core.splitIndex=false"];
  const unmerged = await git.run(["ls-files", "--unmerged", "-z"], { ...latin1, env });
  if (unmerged) {
    const input = [...unmerged.matchAll(/(\d+) (\w+) (\d)\t([^\0]*\0)/g)]
      .sort((a, b) => Number(a[3] === "2") - Number(b[3] === "2"))
      .map(([, mode, object, stage, path]) => `${stage === "2" ? mode : "0"} ${object}\t${path}`);
    await git.run([...unsplit, "update-index", "-z", "--index-info"], { ...latin1, env, input: input.join("") });
  }
  return git.run([...unsplit, "write-tree", "--missing-ok"], { env });
}

/**
 * The three-way merge of the index. `base` and `theirs` are what was staged when the sides parted and on the agent's
 * side now. `isClear` says whether a path is the same in both HEADs, and its file was merged.
 */
export function mergeStaged(
  sides: { base: Changes; ours: Changes; theirs: Changes },
  isClear: (path: string) => boolean,
): { entries: Map<string, string>; staged: number; unplaced: number } {
  const entries = new Map<string, string>();
  let [staged, unplaced] = [0, 0];
  for (const path of new Set([...sides.theirs.keys(), ...sides.base.keys()])) {
    const [base, ours, theirs] = [sides.base, sides.ours, sides.theirs].map((side) => side.get(path));
    if (theirs?.to === base?.to || theirs?.to === ours?.to) continue;
    const entry = theirs?.to ?? ours?.from;
    if (entry && isClear(path) && (!ours || ours.to === base?.to)) {
      entries.set(path, entry);
      if (theirs) staged++;
    } else if (theirs) unplaced++;
  }
  return { entries, staged, unplaced };
}
