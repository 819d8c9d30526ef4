type Action = "allow" | "ask" | "deny";
type Rule = Action | Record<string, Action>;
export type Permissions = Action | Record<string, Rule>;

// opencode merges every config's rules by key, and the last rule that matches decides. Baton's must come last, so their
// keys end in wildcards that no user would write.

const harmless = ["read", "glob", "grep", "list", "lsp", "skill", "todowrite", "question", "invalid"];

function mapRule(rule: Rule, change: (action: Action) => Action): Rule {
  if (typeof rule === "string") return change(rule);
  return Object.fromEntries(Object.entries(rule).map(([pattern, action]) => [pattern, change(action)]));
}

/**
 * Rules under which every tool with effects gets `instead`, unless the user's own rules deny it. `users` holds those,
 * from weakest to strongest.
 */
export function permissionsFor(users: readonly Permissions[], instead: "ask" | "deny"): Record<string, Rule> {
  const rules: [string, Rule][] = [
    ["*", instead],
    ...harmless.map((tool): [string, Rule] => [tool, "allow"]),
    ["read", { "*.env": instead, "*.env.*": instead, "*.env.example": "allow" }],
  ];
  for (const own of users) {
    for (const [tool, rule] of Object.entries(typeof own === "string" ? { "*": own } : own)) {
      const keeps = (action: Action): boolean => action === "deny" || (action === "allow" && harmless.includes(tool));
      rules.push([tool, mapRule(rule, (action) => (keeps(action) ? action : instead))]);
      if (tool === "*" && rule === "allow") rules.push(...rules.slice(1, harmless.length + 2));
    }
  }
  // A subagent's requests never reach an ACP client, and it would wait for ever. The one that is left can only read.
  rules.push(["task", instead === "ask" ? { "*": "deny", explore: "allow" } : "deny"]);

  const keyed: Record<string, Rule> = {};
  for (const [tool, rule] of rules) {
    let key = `${tool}***`;
    while (key in keyed) key += "*";
    keyed[key] = rule;
  }
  return keyed;
}
