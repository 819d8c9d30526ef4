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

/** Names the hosts that a command may reach from the sandbox. */
export const netRule = "net";

/** Reads a name, a name with `*`, an address or a range such as `10.0.0.0/8`, each with an optional `:port`. */
export function parseHostPattern(pattern: string): { host: string; port?: number } | undefined {
  const forms = /^(?:([\w*.-]+|[\d.]+\/\d+)|\[([\da-f:.]+(?:\/\d+)?)\])(?::(\d{1,5}))?$/;
  const [, name, ipv6, port] = forms.exec(pattern.toLowerCase()) ?? [];
  const host = name?.replace(/\.$/, "") ?? ipv6;
  // `10.*` would look like a range, and match only names.
  if (!host || /^\d[\d.]*\*[\d.*]*$/.test(host)) return undefined;
  return { host, port: port ? Number(port) : undefined };
}

/** Reads `tool` or `tool(pattern)`. */
export function parseRule(text: string): Rule | undefined {
  const [, name, pattern] = /^([\w.*-]+)(?:\((.+)\))?$/s.exec(text.trim()) ?? [];
  const tool = name?.toLowerCase();
  if (tool === undefined || (tool === netRule && pattern && !parseHostPattern(pattern))) return undefined;
  return { tool, pattern };
}

export function explainBadRule(text: string): string {
  const form = /^\s*net\(/i.test(text)
    ? "net takes a host with no scheme or path, as in net(example.com), net(*.example.com:443) or net(10.0.0.0/8)"
    : "One looks like bash(npm test*)";
  return `"${text}" is not a rule. ${form}.`;
}

/** For the model. */
export function denialBy(rule: string): string {
  return `The deny rule ${rule} forbids this. No approval lifts it, so don't try another way to do the same.`;
}

export const noDirectoryForGuests =
  "A shared node gives other users no directory of its own. Use --scratch, --send or --repo.";
