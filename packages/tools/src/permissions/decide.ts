import type { PermissionLevel, Policy } from "@baton/protocol";
import type { SessionPaths } from "../files/session-paths.ts";
import { withHookZone } from "../git/hook-paths.ts";
import type { Need } from "../tool.ts";
import { lowerOf, verdictAt } from "./levels.ts";
import { coverageOf } from "./rules.ts";

export type Decision = { verdict: "allow" | "ask"; rules: string[] } | { verdict: "deny"; message: string };

export interface PermissionContext {
  policy: Policy;
  /** The highest level that the node's owner allows. */
  cap: PermissionLevel;
  paths: SessionPaths;
}

/** On a node capped at `sandboxed`, a lower level and an approval must not be a way out of the sandbox. */
export function isConfined({ policy, cap }: PermissionContext): boolean {
  return cap === "sandboxed" || lowerOf(policy.level, cap) === "sandboxed";
}

export async function decide(tool: string, given: Need, permissions: PermissionContext): Promise<Decision> {
  const { policy, cap, paths } = permissions;
  const level = lowerOf(policy.level, cap);
  // Finding a repository's hooks starts git, so it is done only where the answer matters.
  const isWrite = given.kind === "write" && level !== "full";
  const need: Need = isWrite ? { kind: "write", target: await withHookZone(given.target, paths) } : given;
  const verdict = verdictAt(level, need);
  if (verdict === "deny") return { verdict, message: explainDenial(need, permissions) };
  // Rules come from the cluster. If they could pass the cap, `bash` alone would turn any cap into `full`.
  if (verdict === "allow" || verdictAt(cap, need) !== "allow") return { verdict, rules: [] };
  const coverage = await coverageOf(tool, need, policy.allow, paths);
  return coverage.isCovered ? { verdict: "allow", rules: [] } : { verdict, rules: coverage.missing };
}

function explainDenial(need: Need, { cap, paths }: PermissionContext): string {
  if ("target" in need && need.target.zone === "forbidden") {
    return `${need.target.shown} is outside the directories that this node allows (${paths.node.roots.join(", ")}).`;
  }
  const subject = cap === "read-only" ? "This node" : "This session";
  return `${subject} is read-only: you can read, list and search in the workspace, and nothing else.`;
}
