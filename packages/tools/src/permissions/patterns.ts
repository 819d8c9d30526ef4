import { homedir } from "node:os";
import { dirname } from "node:path";
import picomatch from "picomatch";
import type { ResolvedPath } from "../files/session-paths.ts";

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

export function matchesPath(pattern: string, { path, shown, zone }: ResolvedPath): boolean {
  const glob = pattern.replace(/^~(?=\/)/, homedir()).replace(/^\.\//, "");
  const isAbsolute = glob.startsWith("/");
  // No wildcard reaches credentials or hooks: a rule must spell them out.
  if (zone === "secret") return glob === path;
  if (zone === "executable" && !/(^|\/)\.(git|baton)(\/|$)/.test(glob)) return false;
  if (!isAbsolute && shown.startsWith("/")) return false;
  return picomatch.isMatch(isAbsolute ? path : shown, glob, { dot: true, nonegate: true });
}

/** In the workspace, the file's directory; at its top and anywhere else, that path alone. */
export function patternForPath({ shown, zone }: ResolvedPath): string | undefined {
  if (zone !== "workspace" && zone !== "outside") return undefined;
  const literal = shown.replace(/[\\*?[\]{}()!+@|]/g, "\\$&");
  return zone === "workspace" && shown.includes("/") ? `${dirname(literal)}/**` : literal;
}

/** The start of a command that says what it does, whatever follows. */
const commandFamily = new RegExp(
  `^(${[
    "(npm|pnpm|yarn|bun) run [\\w:.-]+",
    "(npm|pnpm|yarn|bun) (test|ls|outdated)",
    "git (status|log|diff|show|blame|add|commit|rev-parse|ls-files)",
    "(cargo|go|dotnet) (build|test|check|clippy|vet|fmt)",
    "ls|pwd|echo|cd|head|tail|wc|grep|which|pytest|tsc",
  ].join("|")})(?= |$)`,
);

/** Other arguments can change what an unfamiliar program does entirely, so it is allowed only as it was written. */
export function patternForCommand(words: string[]): string | undefined {
  const text = words.join(" ");
  const family = commandFamily.exec(text)?.[0];
  if (family !== undefined) return `${family} *`;
  return text.includes("*") ? undefined : text;
}
