import type { TreeReader } from "@baton/packs";
import { FileEntry } from "@baton/protocol";

/**
 * The entry at `path`, or if that is a directory the entries directly in it. A leaf that lies wholly outside the
 * directory, or within one of its subdirectories, is not read.
 */
export async function* entriesAt(reader: TreeReader, root: string, path: string): AsyncGenerator<FileEntry[]> {
  const prefix = path && `${path}/`;
  const childOf = (entry: string): string | undefined =>
    entry.startsWith(prefix) ? prefix + entry.slice(prefix.length).split("/", 1)[0] : undefined;
  const { leaves } = await reader.outline(root);
  const wanted = leaves.filter(([last], index) => {
    const previous = leaves[index - 1]?.[0] ?? "";
    if (last < path || (previous > prefix && !previous.startsWith(prefix))) return false;
    const child = childOf(last);
    return !(child && previous.startsWith(`${child}/`));
  });
  const seen = new Set<string>();
  for await (const entries of reader.leaves(wanted)) {
    yield entries.flatMap((entry) => {
      if (entry.path === path) return entry.kind === "directory" ? [] : [entry];
      const child = childOf(entry.path);
      if (!child || seen.has(child)) return [];
      seen.add(child);
      return [child === entry.path ? entry : FileEntry.create({ path: child, kind: "directory" })];
    });
  }
}
