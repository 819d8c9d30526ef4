import { denialBy, type PermissionLevel, type Policy } from "@baton/protocol";
import type { SessionPaths } from "../files/session-paths.ts";
import { withHookZone } from "../git/hook-paths.ts";
import type { Need } from "../tool.ts";
import { DenyRules } from "./deny.ts";
import { isPrivateHost } from "./hosts.ts";
import { lowerOf, verdictAt } from "./levels.ts";
import { coverageOf } from "./rules.ts";

export type Decision = { verdict: "allow" | "ask"; rules: string[] } | { verdict: "deny"; message: string };

export interface PermissionContext {
  policy: Policy;
  /** The highest level that the node's owner allows. */
  cap: PermissionLevel;
  /** The deny rules of the node's owner. */
  nodeDeny: readonly string[];
  paths: SessionPaths;
}

/** On a node capped at `sandboxed`, a lower level and an approval must not be a way out of the sandbox. */
export function isSandboxed({ policy, cap }: PermissionContext): boolean {
  return cap === "sandboxed" || lowerOf(policy.level, cap) === "sandboxed";
}

/** Commands reach the outside only through the proxy. */
export function hasOwnNetwork(permissions: PermissionContext): boolean {
  return isSandboxed(permissions) || denyRulesOf(permissions).limitsNetwork;
}

export function isConfined(permissions: PermissionContext): boolean {
  return permissions.paths.isGuest || hasOwnNetwork(permissions);
}

export function denyRulesOf({ policy, nodeDeny, paths }: PermissionContext): DenyRules {
  return new DenyRules([...nodeDeny, ...(policy.deny ?? [])], paths);
}

export async function decide(tool: string, given: Need, permissions: PermissionContext): Promise<Decision> {
  const { policy, cap, paths } = permissions;
  const rule = await denyRulesOf(permissions).find(tool, given);
  if (rule) return { verdict: "deny", message: denialBy(rule) };
  // Such a command goes through the proxy only for the sake of the deny rules.
  if (given.kind === "net" && !isSandboxed(permissions)) return { verdict: "allow", rules: [] };
  // The owner who capped the node did not open its machine or its local network to whoever approves.
  if (given.kind === "net" && cap !== "full" && isPrivateHost(given.host)) {
    return { verdict: "deny", message: "The node's owner has not listed that private address in sandbox.hosts." };
  }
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
    if (paths.isGuest) {
      return `${need.target.shown} is outside the workspace. On a shared node only commands reach /tmp, ~ and the system's files.`;
    }
    return `${need.target.shown} is outside the directories that this node allows (${paths.node.roots.join(", ")}).`;
  }
  const subject = cap === "read-only" ? "This node" : "This session";
  return `${subject} is read-only: you can read, list and search in the workspace, and nothing else.`;
}
