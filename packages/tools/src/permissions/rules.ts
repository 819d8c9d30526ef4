import { limits, parseRule, type Rule, workspaceRule } from "@baton/protocol";
import { isInWorkspace, type SessionPaths } from "../files/session-paths.ts";
import { withHookZone } from "../git/hook-paths.ts";
import type { Need } from "../tool.ts";
import { allowsHost, patternForHost } from "./hosts.ts";
import { verdictAt } from "./levels.ts";
import { matchesCommand, matchesPath, matchesWildcards, patternForCommand, patternForPath } from "./patterns.ts";
import { reachesOf } from "./reach.ts";

/** A part of a call that no rule covers: the rule to suggest for it, or undefined if there is none. */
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

/** The patterns of the rules for a tool. Undefined if one of them covers every call. */
function patternsFor(tool: string, rules: Rule[]): string[] | undefined {
  const own = rules.filter((rule) => matchesWildcards(rule.tool, tool.toLowerCase())).map(({ pattern }) => pattern);
  return own.every((pattern) => pattern !== undefined) ? own : undefined;
}

async function gapsIn(tool: string, need: Need, rules: Rule[], paths: SessionPaths): Promise<Gap[]> {
  const patterns = patternsFor(tool, rules) ?? (need.kind === "net" ? ["*"] : undefined);
  if (!patterns) return [];
  const gap = (matches: (pattern: string) => boolean, suggestion: string | undefined): Gap[] =>
    patterns.some(matches) ? [] : [suggestion && `${tool}(${suggestion})`];

  switch (need.kind) {
    case "read":
    case "write":
      return gap((pattern) => matchesPath(pattern, need.target), patternForPath(need.target));
    case "fetch":
      return gap((pattern) => matchesWildcards(pattern.toLowerCase(), need.host), need.host);
    case "net":
      return gap((pattern) => allowsHost(pattern, need), patternForHost(need));
    case "command":
      if (patterns.some((pattern) => pattern === "*" || pattern === need.command.trim())) return [];
      return gapsInScript(need.command, patterns, rules, paths);
    default:
      return [tool];
  }
}

/** `patterns` are those of plain `bash` rules, which hold wherever a command reaches. Baton never suggests one. */
async function gapsInScript(script: string, patterns: string[], rules: Rule[], paths: SessionPaths): Promise<Gap[]> {
  const effects = (await import("./shell.ts")).effectsOf(script);
  // No rule covers a script that is not understood, or that holds no command.
  if (effects === undefined || effects.commands.length === 0) return [undefined];
  const inWorkspace = patternsFor(workspaceRule, rules) ?? ["*"];
  const reaches = reachesOf(effects, paths);
  const gaps = effects.commands.flatMap(({ written }, index): Gap[] => {
    const matches = (pattern: string): boolean => matchesCommand(pattern, written);
    if (patterns.some(matches)) return [];
    if (reaches[index] === "outside") return [undefined];
    const mayWiden = reaches[index] === "inside";
    if (inWorkspace.some((pattern) => (mayWiden || !pattern.includes("*")) && matches(pattern))) return [];
    const suggestion = patternForCommand(written, mayWiden);
    return [suggestion && `${workspaceRule}(${suggestion})`];
  });
  for (const { kind, path } of effects.files) {
    const located = paths.locate(path);
    const access = { kind, target: kind === "write" ? await withHookZone(located, paths) : located };
    const verdict = verdictAt("ask", access);
    if (verdict === "deny") gaps.push(undefined);
    if (verdict !== "ask") continue;
    const missing = await gapsIn(`${kind}_file`, access, rules, paths);
    gaps.push(...missing.map((gap) => (isInWorkspace(access.target) ? gap : undefined)));
  }
  return gaps;
}
