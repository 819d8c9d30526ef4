import { readdirSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { BlobStore } from "@baton/protocol";
import { Staging } from "../content/staging.ts";
import { realPath, unlessGone } from "../disk/disk.ts";
import { flushDisksOf } from "../disk/flush.ts";
import { Keep } from "../disk/keep.ts";
import { childOf, isWithin, type OnProgress, type ReadonlyTree } from "../tree.ts";
import { type BringBackReport, bringBack } from "./bring-back.ts";
import { Destination } from "./destination.ts";
import { DirectoryRecord } from "./directory-record.ts";
import { findRepositories } from "./git/stored.ts";
import { guessBase } from "./guess-base.ts";
import { withoutNewlyIgnored } from "./newly-ignored.ts";

export interface PullOptions {
  /** Baton's home on this machine. */
  home: string;
  sessionId: string;
  root: string;
  /** What the cluster has as the last state that this path shared with the session. Empty if it has none. */
  base: ReadonlyTree;
  theirs: ReadonlyTree;
  blobs: BlobStore;
  /** The session's first checkpoint. `isUntouched` is false if the session had worked in its files by then. */
  start(): Promise<{ tree: ReadonlyTree; isUntouched: boolean }>;
  /** Gives the cluster the new base. Without it, the base is kept in the home. */
  saveBase?: ((base: ReadonlyTree) => Promise<void>) | undefined;
  dryRun?: boolean | undefined;
  onProgress?: OnProgress | undefined;
}

/** Merges a session's files into a directory against the right base. Earlier conflicts are reported until resolved. */
export async function pull(options: PullOptions): Promise<BringBackReport> {
  const { home, sessionId, root, theirs, saveBase, dryRun, onProgress } = options;
  const record = new DirectoryRecord(home, sessionId, root);
  const { base, blobs } = await baseOf(options, record);
  const keepDir = join(home, "displaced");
  const { openConflicts, resolvedConflicts } = record;
  const merge = { root, base, theirs, blobs, sessionId, keepDir, neverCopy: [home], dryRun, onProgress };
  const report = await bringBack({ ...merge, openConflicts, resolvedConflicts });
  const isRepeated = (path: string): boolean => report.conflicts.some((conflict) => conflict.path === path);
  report.conflicts = [...record.openConflicts.filter(({ path }) => !isRepeated(path)), ...report.conflicts];
  if (dryRun) return report;
  // Once the base has moved, a file that a loss of power emptied would pass for the user's edit.
  await flushDisksOf([realPath(root), report.keptIn ?? []].flat());
  const next = await withoutSkipped(theirs, base, report, blobs);
  // The record goes first: once the base has moved, nothing else knows of the conflicts.
  record.save(report.conflicts, saveBase ? undefined : [...next.values()]);
  await saveBase?.(next);
  return report;
}

/** The last state that the directory shared with the session, and a store that has its content. */
export async function baseOf(
  options: PullOptions,
  record = new DirectoryRecord(options.home, options.sessionId, options.root),
): Promise<{ base: ReadonlyTree; blobs: BlobStore }> {
  const { root, theirs, blobs } = options;
  if (!unlessGone(() => readdirSync(root))?.length) return { base: new Map(), blobs };
  const stored = record.base ? new Map(record.base.map((entry) => [entry.path, entry])) : options.base;
  if (stored.size > 0 && !record.exists) return { base: await withoutNewlyIgnored(stored, theirs, blobs), blobs };
  if (stored.size > 0 && !record.isReplaced) return { base: stored, blobs };
  const start = await options.start();
  const evidence = {
    theirs,
    blobs,
    earlier: [stored, start.tree],
    untouched: start.isUntouched ? start.tree : undefined,
  };
  const destination = new Destination(realPath(root), new Keep(tmpdir()), true);
  return Staging.with(tmpdir(), blobs, (staging) => guessBase(destination, evidence, staging));
}

/** A repository whose commits were not brought keeps its old base, so that the next pull tries again. */
async function withoutSkipped(
  theirs: ReadonlyTree,
  base: ReadonlyTree,
  { branches }: BringBackReport,
  blobs: BlobStore,
): Promise<ReadonlyTree> {
  const skipped = branches.filter(({ outcome }) => outcome === "skipped");
  if (skipped.length === 0) return theirs;
  const repositories = await findRepositories(theirs, blobs);
  const inside = skipped.flatMap(({ repository }) =>
    [childOf(repository, ".git"), repositories.get(repository)?.gitDir ?? []].flat(),
  );
  const isSkipped = ([path]: [string, unknown]): boolean => inside.some((directory) => isWithin(directory, path));
  return new Map([...[...theirs].filter((entry) => !isSkipped(entry)), ...[...base].filter(isSkipped)]);
}
