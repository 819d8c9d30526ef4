import type { BlobStore } from "@baton/protocol";
import type { Staging } from "../../content/staging.ts";
import { pathInside } from "../../disk/disk.ts";
import { openRepository } from "../../git/repository.ts";
import { Git } from "../../git/run.ts";
import type { ReadonlyTree } from "../../tree.ts";
import { repositoryWith } from "./arrival.ts";
import { IncomingObjects } from "./incoming-objects.ts";
import { findRepositories, readOrigins, readTips } from "./stored.ts";

/** The newest commit that a directory's repository and the session's both have behind them. */
export interface SharedCommit {
  git: Git;
  /** Its files, by path from the directory. */
  files: Map<string, { mode: number; object: string; size: number }>;
  /** Those of them that the directory has changed or deleted since. */
  changed: Set<string>;
}

export async function findSharedCommit(
  root: string,
  theirs: ReadonlyTree,
  blobs: BlobStore,
  staging: Staging,
): Promise<SharedCommit | undefined> {
  const stored = (await findRepositories(theirs, blobs)).get("");
  const local = stored && (openRepository(root) ?? (await repositoryWith(root, false)));
  if (!local || !(await new Git(local.worktree, local.gitDir).works())) return undefined;
  const git = await new Git(local.worktree, local.gitDir).withoutFilters();
  const prefix = pathInside(local.worktree, root) ?? "";
  const origins = await readOrigins(theirs, stored, blobs, prefix);
  const head = prefix ? origins?.get("HEAD")?.whole : (await readTips(theirs, stored, blobs)).head;
  if (!head) return undefined;
  const objects = await IncomingObjects.open(git, stored, { base: new Map(), theirs }, staging);
  if (!prefix) await objects.fetch([head]);
  const commit = await objects.git.ask(["merge-base", "HEAD", head]);
  const listing = commit && (await git.ask(["ls-tree", "-r", "-z", "--long", `${commit}:${prefix}`]));
  if (!commit || !listing) return undefined;
  const files = Array.from(
    listing.matchAll(/(\d+) blob (\w+) +(\d+)\t([^\0]*)\0/g),
    ([, mode = "", object = "", size, path = ""]) =>
      [path, { mode: Number.parseInt(mode, 8), object, size: Number(size) }] as const,
  );
  const within = prefix ? [`--relative=${prefix}/`] : [];
  const changed = await git.run(["diff-index", "--name-only", "-z", "--no-renames", ...within, commit]);
  return { git, files: new Map(files), changed: new Set(changed.split("\0")) };
}
