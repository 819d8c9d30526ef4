// Decides whether a command names anything outside the workspace. Whatever can't be known before it runs counts as outside.
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { limits } from "@baton/protocol";
import { isGitDirectory, repositoryAt } from "@baton/runtime/git-layout";
import { isWithin } from "../files/paths.ts";
import type { SessionPaths } from "../files/session-paths.ts";
import { type Family, familyOf, isFilter, textPositions } from "./families.ts";
import { matchesWildcards } from "./patterns.ts";
import type { Effects, ShellWord, SimpleCommand } from "./shell.ts";

/**
 * `inside`: it stays in the workspace, and a wildcard may cover it. `exact`: it names nothing outside, but only a rule
 * that spells it out may cover it.
 */
export type Reach = "inside" | "exact" | "outside";

/** After one of these, the directory, the input or the meaning of later words is unknown. */
const changesShell = /^(pushd|popd|builtin|command|eval|exec|alias|trap|shopt|enable|hash)$/;
/** A path can follow any of these within a word, as in `--file=/x`, `@/x` or `open("/x")`. */
const separator = /[=:,;@<>|\s"'`()]/g;
const url = /\b(?!file:)[a-z][a-z+]*:\/\/[^\s"']*/gi;
const maxWordChars = 2000;

/** Each part of a word that a program might open. */
function pathsIn(word: string): string[] {
  const text = word.replace(url, "");
  // In `-abc/x`, any of the letters may be the option that takes the rest.
  const letters = /^-\w+/.exec(text)?.[0].length ?? 0;
  const afterLetters = Array.from({ length: Math.max(letters - 1, 0) }, (_, index) => text.slice(index + 2));
  const afterSeparators = Array.from(text.matchAll(separator), ({ index }) => text.slice(index + 1));
  return [...new Set([word, ...afterLetters, ...afterSeparators, ...text.split(separator)])].filter(Boolean);
}

class ReachCheck {
  readonly #paths: SessionPaths;
  readonly #hasLoop: boolean;
  /** Wherever the shell may be by now. Empty once that is unknown. */
  #directories: string[];
  /** Judging runs on the event loop, so it looks at only so many paths. */
  #budget: number = limits.maxGlobEntries;

  constructor(paths: SessionPaths, hasLoop: boolean) {
    this.#paths = paths;
    this.#hasLoop = hasLoop;
    this.#directories = [paths.root];
  }

  /** Call it for each command in order. */
  next(command: SimpleCommand): Reach {
    const { name, words } = command;
    const isLookUp = name === "command" && words?.[1]?.value === "-v";
    if (name === undefined || (changesShell.test(name) && !isLookUp)) this.#directories = [];
    const reaches = this.#directories.map((directory) => this.#reachFrom(directory, command));
    const isOutside = reaches.length === 0 || reaches.includes("outside");
    if (name !== "cd") return isOutside ? "outside" : reaches.includes("exact") ? "exact" : "inside";
    const [, { value = "-", isPattern = false } = {}, extra] = words ?? [];
    // bash resolves `..` by the names that it came through, and not by the links.
    const isKnown = !isOutside && !extra && !isPattern && !this.#hasLoop && !/^-|(^|\/)\.\.(\/|$)/.test(value);
    // The `cd` may fail, or be in a subshell, so the earlier directories stay possible.
    const entered = isKnown ? this.#directories.flatMap((from) => [from, this.#locate(from, value).path]) : [];
    this.#directories = [...new Set(entered)];
    return isKnown ? "inside" : "outside";
  }

  #reachFrom(directory: string, { assignments, words, hasInput }: SimpleCommand): Reach {
    const expansions = words?.map((word) => this.#expand(directory, word));
    if (!assignments || !expansions?.every((each) => each !== undefined)) return "outside";
    const all = expansions.flat();
    const family = familyOf(all);
    // After a pattern, positions depend on what it matches.
    const firstPattern = words?.findIndex(({ isPattern }) => isPattern) ?? -1;
    const text = new Set(textPositions(all).filter((at) => firstPattern === -1 || at < firstPattern));
    const [program = "", ...args] = all.filter((_, at) => !text.has(at));
    // A program may well be a link to one outside, as in a virtual environment.
    if (program.startsWith("~") || !isWithin(this.#paths.root, resolve(directory, program))) return "outside";
    const mayReadGit = family?.kind === "reader";
    if (![...assignments, ...args].every((word) => this.#staysInside(directory, word, mayReadGit))) return "outside";
    if (hasInput && (family ? family.kind === "runner" : !isFilter(all))) return "outside";
    return family ? this.#reachOfFamily(family, args, directory) : "inside";
  }

  #reachOfFamily({ kind, options, recursive }: Family, args: string[], directory: string): Reach {
    const given = args.filter((arg) => arg.startsWith("-"));
    const isPlain = given.every((option) => options.test(option));
    const holdsSecrets = this.#paths.secretsUnder(this.#paths.root).length > 0;
    if (kind === "reader") {
      return isPlain && !(holdsSecrets && given.some((option) => recursive?.test(option))) ? "inside" : "outside";
    }
    // With `@file`, more options come from that file.
    if (kind === "runner") return isPlain && !args.some((arg) => /^@|[$`;&<>]/.test(arg)) ? "inside" : "exact";
    // Git can show any file of its repository, and obeys the config of any directory that looks like a bare one.
    const isRepository = (path: string): boolean => repositoryAt(path) !== undefined;
    const top = this.#paths.upFrom(directory).find((path) => isRepository(path) || isGitDirectory(path));
    if (holdsSecrets || (top !== undefined && !isRepository(top))) return "outside";
    return isPlain && (top === undefined || isWithin(this.#paths.root, top)) ? "inside" : "exact";
  }

  #staysInside(directory: string, word: string, mayReadGit: boolean): boolean {
    return word.length <= maxWordChars && pathsIn(word).every((path) => this.#isInside(directory, path, mayReadGit));
  }

  #isInside(directory: string, path: string, mayReadGit: boolean): boolean {
    if (path === "/dev/null") return true;
    // `/proc/self` would be resolved for this process, and not for the command.
    if (--this.#budget < 0 || path.startsWith("~") || /^\/+proc\//.test(path)) return false;
    const { zone } = this.#locate(directory, path);
    return zone === "workspace" || (zone === "executable" && mayReadGit);
  }

  #locate(directory: string, path: string): ReturnType<SessionPaths["locate"]> {
    return this.#paths.locate(path.startsWith("/") ? path : `${directory}/${path}`);
  }

  /** The word, and at least all that it matches. Undefined if matching it looks outside the workspace. */
  #expand(directory: string, { value, isPattern }: ShellWord): string[] | undefined {
    if (!isPattern) return [value];
    let matches = [""];
    for (const [index, part] of value.split("/").entries()) {
      const parents = matches.map((path) => (index === 0 ? "" : `${path}/`));
      if (!/[*?[]/.test(part)) {
        matches = parents.map((parent) => parent + part);
        continue;
      }
      if (!parents.every((parent) => this.#isInside(directory, parent || ".", true))) return undefined;
      const pattern = part.replace(/\[.*/s, "*").replaceAll("?", "*");
      const fits = (name: string): boolean =>
        (part.startsWith(".") || !name.startsWith(".")) && matchesWildcards(pattern, name);
      matches = parents.flatMap((parent) => {
        const names = this.#namesIn(this.#locate(directory, parent || ".").path);
        return names.filter(fits).map((name) => parent + name);
      });
      // A name that isn't UTF-8 can't be looked up again.
      if (this.#budget < 0 || matches.some((path) => path.includes("\ufffd"))) return undefined;
    }
    return [value, ...matches];
  }

  /** Before bash 5.2, `.*` matches `..` too. */
  #namesIn(directory: string): string[] {
    try {
      const names = this.#budget < 0 ? [] : readdirSync(directory);
      this.#budget -= names.length;
      return ["..", ...names];
    } catch {
      return [];
    }
  }
}

/** How far each of a script's commands reaches, as the files are now. */
export function reachesOf({ commands, hasLoop }: Effects, paths: SessionPaths): Reach[] {
  const check = new ReachCheck(paths, hasLoop);
  try {
    return commands.map((command) => check.next(command));
  } catch {
    // A path is too long, or leads into a loop of links.
    return commands.map(() => "outside");
  }
}
