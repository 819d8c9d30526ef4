import { limits, parseRule, type Rule } from "@baton/protocol";
import type { SessionPaths } from "../files/session-paths.ts";
import type { Need } from "../tool.ts";
import { verdictAt } from "./levels.ts";
import { matchesCommand, matchesPath, matchesWildcards, patternForCommand, patternForPath } from "./patterns.ts";

/** One part of a call that rules don't cover, as the rule that would. Absent if there is no sensible one. */
type Gap = string | undefined;

export type Coverage = { isCovered: true } | { isCovered: false; missing: string[] };

/** Whether the rules cover all of a call, and if not, which further ones would. */
export async function coverageOf(
  tool: string,
  need: Need,
  allow: readonly string[],
  paths: SessionPaths,
): Promise<Coverage> {
  const rules = allow.flatMap((text) => parseRule(text) ?? []);
  const gaps = [...new Set(await gapsIn(tool, need, rules, paths))];
  if (gaps.length === 0) return { isCovered: true };
  const isUsable = (gap: Gap): gap is string => gap !== undefined && gap.length <= limits.maxNameChars;
  return { isCovered: false, missing: gaps.every(isUsable) ? gaps : [] };
}

async function gapsIn(tool: string, need: Need, rules: Rule[], paths: SessionPaths): Promise<Gap[]> {
  const own = rules.filter((rule) => matchesWildcards(rule.tool, tool.toLowerCase()));
  if (own.some(({ pattern }) => pattern === undefined)) return [];
  const patterns = own.flatMap(({ pattern }) => pattern ?? []);
  const gap = (matches: (pattern: string) => boolean, suggestion: string | undefined): Gap[] =>
    patterns.some(matches) ? [] : [suggestion && `${tool}(${suggestion})`];

  switch (need.kind) {
    case "read":
    case "write":
      return gap((pattern) => matchesPath(pattern, need.target), patternForPath(need.target));
    case "fetch":
      return gap((pattern) => matchesWildcards(pattern.toLowerCase(), need.host), need.host);
    case "command": {
      if (patterns.some((pattern) => pattern === "*" || pattern === need.command.trim())) return [];
      const effects = (await import("./shell.ts")).effectsOf(need.command);
      if (effects === undefined) return [undefined];
      const gaps = effects.commands.flatMap((words) =>
        gap((pattern) => matchesCommand(pattern, words), patternForCommand(words)),
      );
      for (const { kind, path } of effects.files) {
        const access = { kind, target: paths.locate(path) };
        const verdict = verdictAt("ask", access);
        if (verdict === "deny") gaps.push(undefined);
        if (verdict === "ask") gaps.push(...(await gapsIn(`${kind}_file`, access, rules, paths)));
      }
      // Where no command was found, no rule has spoken.
      return effects.commands.length === 0 ? [undefined] : gaps;
    }
    default:
      return [tool];
  }
}
