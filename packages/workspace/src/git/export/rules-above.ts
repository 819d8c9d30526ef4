import { join } from "node:path";
import ignore from "ignore";
import { stepsTo } from "../../tree.ts";
import { readUserFile } from "../config.ts";
import type { Repository } from "../repository.ts";

/** The ignore patterns that reach a subdirectory from above, rewritten to be read from that subdirectory. */
export function excludesFor(repository: Repository, prefix: string): string {
  const rebase = (line: string, steps: string[]): string[] => {
    const negation = line.startsWith("!") ? "!" : "";
    return rebasePattern(line.slice(negation.length), steps).map((pattern) => negation + pattern);
  };
  const own = rebaseLines(readUserFile(join(repository.commonDir, "info/exclude")), prefix.split("/"), rebase);
  return own + fromAbove(repository, prefix, ".gitignore", rebase);
}

/** The same for attributes, which say how git stores a file: its line ends, or Git LFS. */
export function attributesFor(repository: Repository, prefix: string): string {
  return fromAbove(repository, prefix, ".gitattributes", (line, steps) => {
    const [, pattern = "", attributes] = /^\s*(\S*)(.*)/.exec(line) ?? [];
    return rebasePattern(pattern, steps).map((rebased) => rebased + attributes);
  });
}

type Rebase = (line: string, steps: string[]) => string[];

function fromAbove({ worktree }: Repository, prefix: string, name: string, rebase: Rebase): string {
  const steps = prefix.split("/");
  return ["", ...stepsTo(prefix).slice(0, -1)]
    .map((directory, depth) => rebaseLines(readUserFile(join(worktree, directory, name)), steps.slice(depth), rebase))
    .join("");
}

function rebaseLines(text: string, steps: string[], rebase: Rebase): string {
  const lines = text.split(/\r?\n/).filter((line) => /^[^#]/.test(line));
  return lines.flatMap((line) => rebase(line, steps).map((rebased) => `${rebased}\n`)).join("");
}

/** What is left of a pattern once it has matched the directories `steps`. `**` may leave more than one rest. */
function rebasePattern(pattern: string, steps: readonly string[]): string[] {
  if (!/\/[^ ]/.test(pattern)) return [pattern];
  const end = /\/ *$/.test(pattern) ? "/" : "";
  const parts = pattern.replace(/^\/|\/ *$/g, "").split("/");
  const skipStars = (places: number[]): number[] =>
    places.flatMap((at) => (parts[at] === "**" ? [at, ...skipStars([at + 1])] : [at]));
  let places = [0];
  for (const step of steps) {
    const next = skipStars(places).flatMap((at) => {
      const part = parts[at];
      if (part === "**") return [at];
      return part && ignore({ ignoreCase: false, allowRelativePaths: true }).add(`/${part}`).ignores(step)
        ? [at + 1]
        : [];
    });
    places = [...new Set(next)];
  }
  return places.filter((at) => at < parts.length).map((at) => `/${parts.slice(at).join("/")}${end}`);
}
