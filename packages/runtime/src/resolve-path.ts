import { lstatSync, readlinkSync } from "node:fs";
import { dirname } from "node:path";

/** Linux gives up after as many. */
const maxLinks = 40;

/**
 * Where opening `path` from the resolved directory `from` would lead. Unlike `realpath`, it answers for a file that
 * doesn't exist yet, also behind a dangling link, and spends no system call on `from`.
 */
export function resolvePath(from: string, path: string, onLink?: (link: string, target: string) => void): string {
  const remaining = path.split("/").reverse();
  let current = path.startsWith("/") ? "/" : from;
  let links = 0;
  for (let name = remaining.pop(); name !== undefined; name = remaining.pop()) {
    if (name === "" || name === ".") continue;
    const next = name === ".." ? dirname(current) : `${current === "/" ? "" : current}/${name}`;
    if (!isLink(next)) {
      current = next;
      continue;
    }
    if (++links > maxLinks) throw new Error(`${path} leads into a loop of symbolic links.`);
    const target = readlinkSync(next);
    onLink?.(next, target);
    if (target.startsWith("/")) current = "/";
    remaining.push(...target.split("/").reverse());
  }
  return current;
}

export function isLink(path: string): boolean {
  try {
    return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ?? false;
  } catch {
    // What can't be examined can't be opened either. Saying why now would reveal it before the call is allowed.
    return false;
  }
}
