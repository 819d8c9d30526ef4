import { constants, writeFileSync } from "node:fs";
import { type BlobStore, type FileEntry, limits } from "@baton/protocol";
import type { Staging } from "../content/staging.ts";
import { readEntry } from "../disk/disk.ts";
import { Pacer } from "../disk/pacer.ts";
import { readObjects } from "../git/objects.ts";
import {
  directoryEntry,
  isGitInternal,
  parentOf,
  type ReadonlyTree,
  sameContent,
  stepsTo,
  symlinkEntry,
  type Tree,
} from "../tree.ts";
import type { Destination } from "./destination.ts";
import { findSharedCommit, type SharedCommit } from "./git/shared-commit.ts";

export interface Evidence {
  theirs: ReadonlyTree;
  blobs: BlobStore;
  /** States that the session's files have been in. */
  earlier: readonly ReadonlyTree[];
  /** The session's files before it did any work, if they were stored. */
  untouched: ReadonlyTree | undefined;
}

/**
 * A base for a directory that has none, such as a fresh clone. What the directory lacks is never taken for deleted by
 * its user, and a file whose past is unknown has no base, which makes a difference a conflict.
 */
export async function guessBase(
  destination: Destination,
  { theirs, blobs, earlier, untouched }: Evidence,
  staging: Staging,
): Promise<{ base: Tree; blobs: BlobStore }> {
  const shared = await findSharedCommit(destination.root, theirs, blobs, staging);
  const contents = new Map<string, Uint8Array>();
  // A sparse checkout lacks files that nobody deleted.
  const committed = shared && !theirs.has(".git/info/sparse-checkout") ? [shared.files] : [];
  const paths = new Set([theirs, ...earlier, ...committed].flatMap((tree) => [...tree.keys()]));
  const base: Tree = new Map();
  for (const path of [...paths].filter((path) => !isGitInternal(path)).sort()) {
    const ours = await destination.look(path);
    const parents = stepsTo(parentOf(path));
    if (ours?.kind === "directory" || parents.some((step) => base.get(step)?.kind.match(/file|symlink/))) continue;
    let entry = ours && [theirs, ...earlier].map((tree) => tree.get(path)).find((known) => sameContent(known, ours));
    if (!entry && shared?.files.has(path)) {
      entry = shared.changed.has(path) ? await committedEntry(shared, path, staging, contents) : ours;
    }
    entry ??= ours && untouched?.get(path);
    if (!entry || entry.kind === "directory") continue;
    for (const step of parents) base.set(step, directoryEntry(step, theirs.get(step)?.mode ?? 0o755));
    base.set(path, entry);
  }
  return { base, blobs: withContents(blobs, contents) };
}

async function committedEntry(
  { git, files }: SharedCommit,
  path: string,
  staging: Staging,
  contents: Map<string, Uint8Array>,
): Promise<FileEntry | undefined> {
  const { mode = 0, object = "", size = 0 } = files.get(path) ?? {};
  if (size > limits.maxTextFileBytes) return undefined;
  const bytes = Buffer.from((await readObjects(git, [object])).get(object) ?? "", "latin1");
  if ((mode & constants.S_IFMT) === constants.S_IFLNK) return symlinkEntry(path, bytes.toString());
  const absolute = staging.at(`${mode}-${object}`);
  writeFileSync(absolute, bytes, { mode });
  const reading = await readEntry(
    { path, absolute },
    new Pacer(),
    (hash, chunk) => void contents.set(hash, Buffer.from(chunk)),
  );
  return reading?.entry;
}

function withContents(blobs: BlobStore, contents: ReadonlyMap<string, Uint8Array>): BlobStore {
  if (contents.size === 0) return blobs;
  return {
    put: (added) => blobs.put(added),
    async get(hashes): Promise<Uint8Array[]> {
      const wanted = hashes.filter((hash) => !contents.has(hash));
      const fetched = wanted.length > 0 ? await blobs.get(wanted) : [];
      return hashes.map((hash) => contents.get(hash) ?? (fetched.shift() as Uint8Array));
    },
  };
}
