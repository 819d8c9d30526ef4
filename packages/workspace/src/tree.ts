import { BatonError, type FileEntry } from "@baton/protocol";

/** Entries by path. Every directory has an entry of its own; the root has none. */
export type Tree = Map<string, FileEntry>;
export type ReadonlyTree = ReadonlyMap<string, FileEntry>;

export type OnProgress = (doneBytes: number, totalBytes: number) => void;

/** Setuid, setgid and sticky bits never travel. */
export const permissionBits = 0o777;

export function fileEntry(path: string, mode: number, size: number, chunks: string[]): FileEntry {
  return { path, kind: "file", mode: mode & permissionBits, size, chunks, target: "" };
}

export function directoryEntry(path: string, mode: number): FileEntry {
  return { path, kind: "directory", mode: mode & permissionBits, size: 0, chunks: [], target: "" };
}

export function symlinkEntry(path: string, target: string): FileEntry {
  return { path, kind: "symlink", mode: 0, size: 0, chunks: [], target };
}

/** Whether two entries are alike but for their modes. An absent entry is like another absent one. */
export function sameContent(a: FileEntry | undefined, b: FileEntry | undefined): boolean {
  if (!a || !b) return a === b;
  return (
    a.kind === b.kind &&
    a.target === b.target &&
    a.chunks.length === b.chunks.length &&
    a.chunks.every((hash, index) => hash === b.chunks[index])
  );
}

export function sameEntry(a: FileEntry | undefined, b: FileEntry | undefined): boolean {
  return a?.mode === b?.mode && sameContent(a, b);
}

/** The paths at which two trees differ, each directory before its contents. */
export function differingPaths(from: ReadonlyTree, to: ReadonlyTree): string[] {
  const paths: string[] = [];
  for (const [path, entry] of to) if (!sameEntry(from.get(path), entry)) paths.push(path);
  for (const path of from.keys()) if (!to.has(path)) paths.push(path);
  return paths.sort();
}

/** The root is the empty path. */
export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf("/")));
}

export function childOf(directory: string, name: string): string {
  return directory ? `${directory}/${name}` : name;
}

/** `a/b/c` gives `a`, `a/b` and `a/b/c`. */
export function stepsTo(path: string): string[] {
  return path ? path.split("/").map((_, index, parts) => parts.slice(0, index + 1).join("/")) : [];
}

export function isWithin(directory: string, path: string): boolean {
  return directory === "" || path === directory || path.startsWith(`${directory}/`);
}

/** Also true of the spellings that macOS takes for `.git`: any case, and with invisible characters. */
export function isGitInternal(path: string): boolean {
  return /(^|\/)\.git(\/|$)/i.test(path.replace(/\p{Cf}/gu, ""));
}

/** Trees come from other machines. An entry that passes lies inside the root, under directories only. */
export function checkEntry(tree: ReadonlyTree, path: string, entry: FileEntry): void {
  const parent = parentOf(path);
  const legal = entry.path === path && !/(^|\/)\.{0,2}(\/|$)|\0/.test(path);
  if (legal && (parent === "" || tree.get(parent)?.kind === "directory")) return;
  throw new BatonError(
    "invalid",
    `The checkpoint is damaged: ${JSON.stringify(path)} is not inside one of its directories. No file was changed.`,
  );
}
