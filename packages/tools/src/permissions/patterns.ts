import { homedir } from "node:os";
import { dirname } from "node:path";
import picomatch from "picomatch";
import { isWithin } from "../files/paths.ts";
import type { ResolvedPath } from "../files/session-paths.ts";
import { familyOf } from "./families.ts";

/** `*` stands for any text, and nothing else is special. */
export function matchesWildcards(pattern: string, text: string): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined) return text === pattern;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const piece of middle) {
    const found = text.indexOf(piece, at);
    if (found === -1) return false;
    at = found + piece.length;
  }
  return text.slice(at).endsWith(last);
}

/** `git log *` covers a bare `git log` too. */
export function matchesCommand(pattern: string, words: string[]): boolean {
  const text = words.join(" ");
  return matchesWildcards(pattern, text) || (pattern.endsWith(" *") && matchesWildcards(pattern.slice(0, -2), text));
}

export function matchesPath(pattern: string, { path, shown, zone, hookPath }: ResolvedPath): boolean {
  const glob = pattern.replace(/^~(?=\/)/, homedir()).replace(/^\.\//, "");
  const isAbsolute = glob.startsWith("/");
  // No wildcard reaches credentials or hooks: a rule must spell them out.
  if (zone === "secret") return glob === path;
  if (zone === "executable") {
    const { base } = picomatch.scan(glob, { unescape: true, nonegate: true });
    const named = isAbsolute ? base : path.slice(0, -shown.length) + base;
    if (hookPath ? !isWithin(hookPath, named) : !/(^|\/)\.(git|baton)(\/|$)/.test(glob)) return false;
  }
  if (!isAbsolute && shown.startsWith("/")) return false;
  return picomatch.isMatch(isAbsolute ? path : shown, glob, { dot: true, nonegate: true });
}

/** In the workspace, the file's directory; at its top and anywhere else, that path alone. */
export function patternForPath({ shown, zone }: ResolvedPath): string | undefined {
  if (zone !== "workspace" && zone !== "outside") return undefined;
  const literal = shown.replace(/[\\*?[\]{}()!+@|]/g, "\\$&");
  return zone === "workspace" && shown.includes("/") ? `${dirname(literal)}/**` : literal;
}

/** Other arguments can change what an unfamiliar program does entirely, so it is allowed only as it was written. */
export function patternForCommand(words: string[], mayWiden: boolean): string | undefined {
  const text = words.join(" ");
  const start = mayWiden ? familyOf(words)?.start.exec(text)?.[0] : undefined;
  if (start !== undefined) return `${start} *`;
  return text.includes("*") ? undefined : text;
}
