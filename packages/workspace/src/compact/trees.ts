import { collectGarbage, emptyRoot, readChunks, TreeReader, Upload, updateTree } from "@baton/packs";
import { type FileEntry, limits, type PackStore } from "@baton/protocol";
import type { ReadonlyTree } from "../tree.ts";
import { entryCodec } from "./codecs.ts";
import { PathMap } from "./path-map.ts";

export type CompactTree = PathMap<FileEntry>;

/** A new tree, empty or a copy. */
export function compactTree(tree: ReadonlyTree = new Map()): CompactTree {
  if (tree instanceof PathMap) return tree.copy();
  const copy = new PathMap(entryCodec);
  for (const [path, entry] of tree) copy.set(path, entry);
  return copy;
}

export async function readCompactTree(pages: AsyncIterable<readonly FileEntry[]>): Promise<CompactTree> {
  const tree = compactTree();
  for await (const entries of pages) {
    for (const entry of entries) tree.set(entry.path, entry);
    if (tree.size >= limits.fileThreads.fromFiles) collectGarbage("paths");
  }
  return tree;
}

/** Uploads those of a tree's pages that the store lacks, and resolves to its root. Its content must be stored already. */
export async function uploadTree(tree: ReadonlyTree, blobs: PackStore): Promise<string> {
  const upload = new Upload(blobs);
  const reader = new TreeReader((hashes) => readChunks(blobs, hashes));
  const root = await updateTree(reader, emptyRoot, { changed: tree, removed: [] }, (page) => {
    collectGarbage("paths");
    return upload.addPage(page);
  });
  await upload.finish();
  return root;
}
