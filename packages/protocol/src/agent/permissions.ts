/** From least to most that a session may do unasked. */
export const permissionLevels = ["read-only", "ask", "edit", "sandboxed", "full"] as const;
export type PermissionLevel = (typeof permissionLevels)[number];

export function isPermissionLevel(text: string): text is PermissionLevel {
  return (permissionLevels as readonly string[]).includes(text);
}

export function isWithinCap(level: string, cap: string): boolean {
  const rank = (name: string): number => (permissionLevels as readonly string[]).indexOf(name);
  return rank(level) <= rank(cap);
}

export interface Rule {
  tool: string;
  /** Absent when the rule covers every call of the tool. */
  pattern?: string;
}

/** Like `bash` in a rule, but only for commands that name nothing outside the workspace. Approvals add these. */
export const workspaceRule = "bash_in_workspace";

/** Reads `tool` or `tool(pattern)`. */
export function parseRule(text: string): Rule | undefined {
  const [, tool, pattern] = /^([\w.*-]+)(?:\((.+)\))?$/s.exec(text.trim()) ?? [];
  return tool === undefined ? undefined : { tool: tool.toLowerCase(), pattern };
}
