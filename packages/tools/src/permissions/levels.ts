import { isWithinCap, type PermissionLevel } from "@baton/protocol";
import type { Need } from "../tool.ts";

export type Verdict = "allow" | "ask" | "deny";

export function lowerOf(level: PermissionLevel, cap: PermissionLevel): PermissionLevel {
  return isWithinCap(level, cap) ? level : cap;
}

/** The verdict of a level alone, before rules are applied. */
export function verdictAt(level: PermissionLevel, need: Need): Verdict {
  const zone = "target" in need ? need.target.zone : undefined;
  if (zone === "forbidden") return "deny";
  if (need.kind === "nothing" || level === "full") return "allow";
  if (need.kind === "read" && (zone === "workspace" || zone === "executable" || zone === "readable")) return "allow";
  if (level === "read-only") return "deny";
  if (need.kind === "write" && zone === "workspace" && level !== "ask") return "allow";
  return need.kind === "command" && level === "sandboxed" ? "allow" : "ask";
}
