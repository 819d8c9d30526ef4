import { BatonError, limits } from "@baton/protocol";
import prettyBytes from "pretty-bytes";
import { numberCodec } from "../compact/codecs.ts";
import { PathMap } from "../compact/path-map.ts";
import type { Pacer } from "../disk/pacer.ts";
import { parentOf } from "../tree.ts";

const namedPaths = 5;

export function checkPathLength(path: string): void {
  if (Buffer.byteLength(path) <= limits.maxTreePathBytes) return;
  const problem = `A path under ${path.slice(0, 100)}… is over the ${limits.maxTreePathBytes} bytes that a checkpoint takes.`;
  throw new BatonError("too_large", `${problem} Remove it, or list it in .gitignore.`);
}

/** The refusal of a workspace, given the size of each path seen so far. */
export async function tooLarge(sizes: PathMap<number>, pacer: Pacer): Promise<BatonError> {
  const byCount = sizes.size > limits.maxWorkspaceFiles;
  const show = (amount: number): string =>
    byCount ? `${amount.toLocaleString("en")} files` : prettyBytes(amount, { binary: true });
  const totals = new PathMap(numberCodec, sizes.paths);
  await pacer.each(sizes, ([file, size]) => {
    for (let path = file; path; path = parentOf(path)) totals.set(path, (totals.get(path) ?? 0) + (byCount ? 1 : size));
  });
  const tops: [string, number][] = [];
  // A directory is named by the child that makes up nearly all of it, if one does.
  const bulk = new Map<string, string>();
  await pacer.each(totals, ([path, total]) => {
    const parent = parentOf(path);
    if (parent === "") {
      tops.push([path, total]);
      tops.sort((a, b) => b[1] - a[1]).splice(namedPaths);
    } else if (total > 0.9 * (totals.get(parent) ?? 0)) bulk.set(parent, path);
  });
  const largest = tops.map(([top]) => {
    let path = top;
    for (let child = bulk.get(path); child; child = bulk.get(path)) path = child;
    return `${path} (${show(totals.get(path) ?? 0)})`;
  });
  return new BatonError(
    "too_large",
    `The workspace is over the limit of ${show(byCount ? limits.maxWorkspaceFiles : limits.maxWorkspaceBytes)} ` +
      `for a checkpoint. Largest: ${largest.join(", ")}. Remove what need not follow, or list it in .gitignore.`,
  );
}
