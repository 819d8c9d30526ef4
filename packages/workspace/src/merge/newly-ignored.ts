import type { BlobStore } from "@baton/protocol";
import { compilePatterns, isIgnored, type Layer } from "../checkpoint/ignore-rules.ts";
import { downloadText } from "../content/download.ts";
import { childOf, parentOf, type ReadonlyTree, stepsTo } from "../tree.ts";

/**
 * Checkpoints stored by 0.1.0 dropped a file once it was ignored, which looks like a deletion. This takes such files out
 * of a base, so that a merge leaves them alone.
 */
export async function withoutNewlyIgnored(
  base: ReadonlyTree,
  theirs: ReadonlyTree,
  blobs: BlobStore,
): Promise<ReadonlyTree> {
  const layers = new Map<string, Layer>();
  const kept = new Map(base);
  for (const { path, kind } of base.values()) {
    if (kind === "directory" || theirs.has(path)) continue;
    const directories = ["", ...stepsTo(parentOf(path))].reverse();
    for (const directory of directories.filter((directory) => !layers.has(directory))) {
      const text = await downloadText(theirs.get(childOf(directory, ".gitignore")), blobs);
      layers.set(directory, { directory: `/${directory}`, patterns: compilePatterns(text, false) });
    }
    if (
      isIgnored(
        directories.flatMap((directory) => layers.get(directory) ?? []),
        `/${path}`,
        false,
      )
    )
      kept.delete(path);
  }
  return kept;
}
