/** One line of `baton audit`. */
export interface AuditEntry {
  /** Who did it. */
  userId: string;
  /** A noun and a verb, such as `session.share`. */
  action: string;
  /** The session's id, or the name of the node, token, user or secret. */
  target: string;
  /** A few words for a person. Never a prompt or a secret's value: the entry outlives its session. */
  detail?: string;
}

interface Audited {
  session: { id: string };
  effects: { audit: AuditEntry[] };
}

/** Records an action on a session, in the transaction that carries it out. `store/audit.ts` records any other. */
export function audit(edit: Audited, userId: string, action: string, detail = ""): void {
  edit.effects.audit.push({ userId, action, target: edit.session.id, detail });
}
