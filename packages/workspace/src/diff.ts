// Browsers load this file, so nothing that it imports may need Node.
import { type BlobStore, counted, type FileEntry, limits } from "@baton/protocol";
import { createTwoFilesPatch, FILE_HEADERS_ONLY } from "diff";
import { downloadWhole } from "./content/download.ts";
import { exactText, isBinary, mayBeText } from "./content/text.ts";
import { differingPaths, isGitInternal, type ReadonlyTree, sameContent } from "./tree.ts";

export interface FileDiff {
  path: string;
  /** `mode`: only the permissions differ. */
  change: "added" | "modified" | "deleted" | "mode";
  /** Unified. Absent for `mode`, and for a file that is binary, not UTF-8 or too large. A link's text is its target. */
  patch?: string;
}

/** The files and links that differ between two trees, in order of path. Git's own files are left out. */
export async function diffTrees(options: {
  from: ReadonlyTree;
  to: ReadonlyTree;
  blobs: BlobStore;
}): Promise<FileDiff[]> {
  const pairs = differingPaths(options.from, options.to)
    .filter((path) => !isGitInternal(path))
    .map((path) => ({ path, sides: [options.from, options.to].map((tree) => unlessDirectory(tree.get(path))) }))
    .filter(({ sides }) => sides.some(Boolean));
  const contents = downloadWhole(
    pairs.flatMap(({ sides }) => (comparable(sides) ? sides.flatMap((side) => side ?? []) : [])),
    options.blobs,
  );
  const textOf = async (side: FileEntry | undefined): Promise<string | undefined> => {
    if (!side) return "";
    const { done, value } = await contents.next();
    if (done || isBinary(value[1])) return undefined;
    return side.target || exactText(value[1]);
  };

  const diffs: FileDiff[] = [];
  let patchChars = 0;
  for (const { path, sides } of pairs) {
    const [from, to] = sides;
    const diff: FileDiff = { path, change: changeOf(from, to) };
    diffs.push(diff);
    if (!comparable(sides) || patchChars > limits.maxDiffChars) continue;
    const [before, after] = [await textOf(from), await textOf(to)];
    if (before === undefined || after === undefined) continue;
    const names = [from ? `a/${path}` : "/dev/null", to ? `b/${path}` : "/dev/null"] as const;
    const format = { context: 3, timeout: limits.maxPatchMs, headerOptions: FILE_HEADERS_ONLY };
    const patch = createTwoFilesPatch(...names, before, after, undefined, undefined, format);
    if (patch !== undefined) diff.patch = patch;
    patchChars += patch?.length ?? 0;
  }
  return diffs;
}

export interface DiffSize {
  files: number;
  addedLines: number;
  removedLines: number;
}

export function sizeOf(diffs: readonly FileDiff[]): DiffSize {
  const hunks = diffs.map(({ patch = "" }) => /^@@.*/ms.exec(patch)?.[0] ?? "");
  const count = (mark: string): number => hunks.reduce((sum, text) => sum + text.split(`\n${mark}`).length - 1, 0);
  return { files: diffs.length, addedLines: count("+"), removedLines: count("-") };
}

export function describeSize({ files, addedLines, removedLines }: DiffSize): string {
  return files === 0 ? "none" : `${counted(files, "file")}, +${addedLines} -${removedLines}`;
}

function unlessDirectory(entry: FileEntry | undefined): FileEntry | undefined {
  return entry?.kind === "directory" ? undefined : entry;
}

function comparable(sides: readonly (FileEntry | undefined)[]): boolean {
  return !sameContent(sides[0], sides[1]) && sides.every((side) => side?.kind !== "file" || mayBeText(side));
}

function changeOf(from: FileEntry | undefined, to: FileEntry | undefined): FileDiff["change"] {
  if (!from) return "added";
  if (!to) return "deleted";
  return sameContent(from, to) ? "mode" : "modified";
}
