import { lstatSync } from "node:fs";

export { isLink, resolvePath } from "@baton/runtime/resolve-path";

/** macOS opens `.SSH` as `.ssh`. */
const fold = process.platform === "darwin" ? (path: string): string => path.toLowerCase() : String;

/** Both paths are absolute and resolved. A directory is within itself. */
export function isWithin(directory: string, path: string): boolean {
  if (directory === "/") return true;
  return (path.length === directory.length || path[directory.length] === "/") && fold(path).startsWith(fold(directory));
}

/** Unlike `existsSync`, true of a dangling link too. */
export function hasEntry(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
  } catch {
    return false;
  }
}
