import type { Staging } from "../../content/staging.ts";
import { readObjects, rewriteCommit, writeObject } from "../../git/objects.ts";
import type { ReadonlyTree } from "../../tree.ts";
import type { Graft } from "./graft.ts";
import type { IncomingObjects } from "./incoming-objects.ts";
import { type Changes, changesBetween, treeOfIndex } from "./staged.ts";
import type { Tips } from "./stored.ts";

/** HEAD and the index of one side of a pull, in terms of the user's repository. */
export interface Checkout {
  head: string | undefined;
  staged: Changes;
  /** A commit of the index on top of HEAD, if anything is staged. */
  stagedCommit?: string;
}

export interface Sources {
  objects: IncomingObjects;
  /** For a subdirectory that travelled as a repository of its own. */
  graft: Graft | undefined;
}

export const headRefOf = ({ branch }: Tips): string => (branch === undefined ? "HEAD" : `refs/heads/${branch}`);

/** Undefined if objects that it needs are gone. */
export async function readCheckout(
  { objects, graft }: Sources,
  stored: { tree: ReadonlyTree; gitDir: string; tips: Tips },
  staging: Staging,
): Promise<Checkout | undefined> {
  const { tips } = stored;
  const { git, directory } = objects;
  if (!(await objects.fetch(tips.head ? [tips.head] : []))) return undefined;
  const head = graft ? await graft.head(tips.head, headRefOf(tips)) : tips.head;
  const own = await treeOfIndex(git, stored.tree, stored.gitDir, staging);
  if (!own || own === (await git.ask(["rev-parse", "--quiet", "--verify", `${tips.head}^{tree}`]))) {
    return { head, staged: new Map() };
  }
  if (!(await objects.fetch([own]))) return undefined;
  const tree = graft ? await graft.tree(own, head) : own;
  // The people and dates are HEAD's, so that a pull that is run again makes the same commit.
  const people = head ? ((await readObjects(git, [head])).get(head) ?? "").split("\n\n")[0] : nobody;
  const text = rewriteCommit(`${people}\n\nChanges that the agent staged\n`, tree, head ? [head] : []);
  return {
    head,
    staged: await changesBetween(git, head, tree),
    stagedCommit: writeObject(directory, "commit", text, tree),
  };
}

const nobody = "author Baton <> 0 +0000\ncommitter Baton <> 0 +0000";
