import { checkRules } from "./checks.ts";
import type { SessionState } from "./state.ts";
import type { AlwaysRule, Transaction } from "./transaction.ts";

/** What an `always` rule is approved for: a repository or a directory. Sessions with neither count as one project. */
export function projectOf({ meta, options: { workspace } }: SessionState): string {
  return meta.project ?? (workspace.repo?.url || workspace.dir || "scratch");
}

function appliesTo(session: SessionState): (rule: AlwaysRule) => boolean {
  const own = projectOf(session);
  return ({ userId, project }) => userId === session.access.owner && (project === own || project === "");
}

/** The rules that the session's owner approved `always` for its project. */
export function alwaysRules(tx: Pick<Transaction, "rules">, session: SessionState): string[] {
  return [...new Set(tx.rules.filter(appliesTo(session)).map(({ rule }) => rule))];
}

/** The user's holders all hear of the new rules, so a rule starts and ends in every running session at once. */
function setRules(tx: Transaction, userId: string, rules: readonly AlwaysRule[]): void {
  tx.rules = rules;
  for (const { session, effects } of tx.sessions.all()) {
    effects.controlChanged ||= session.access.owner === userId && session.assignment.holder !== null;
  }
}

export function allowAlways(tx: Transaction, session: SessionState, rules: readonly string[]): void {
  const known = alwaysRules(tx, session);
  const { owner: userId } = session.access;
  const added = checkRules([...known, ...rules]).filter((rule) => !known.includes(rule));
  setRules(tx, userId, [...tx.rules, ...added.map((rule) => ({ rule, userId, project: projectOf(session) }))]);
}

export function forgetAlways(tx: Transaction, session: SessionState, rule: string): void {
  const applies = appliesTo(session);
  const kept = tx.rules.filter((other) => other.rule !== rule || !applies(other));
  if (kept.length < tx.rules.length) setRules(tx, session.access.owner, kept);
}
