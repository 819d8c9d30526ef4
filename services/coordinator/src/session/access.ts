import { BatonError, type Share } from "@baton/protocol";

/** A user's id is their name. This one owns whatever was stored before there were users. */
export const firstUserId = "admin";
/** In a share, every user. */
export const everyone = "*";

/** Each may do all that the one before it may. */
export const roles = ["viewer", "member", "operator"] as const;
export type Role = (typeof roles)[number];

/** A user, acting through a token that may be weaker than they are. */
export interface Actor {
  userId: string;
  /** The token's role, which is never above the user's. */
  role: Role;
  /** The user's own role. A viewer's token reads what its user can. */
  userRole: Role;
}

export const firstUser: Actor = { userId: firstUserId, role: "operator", userRole: "operator" };

/** Anything that belongs to a user: a session, a node, a token, a channel. */
export interface Owned {
  owner: string;
  shares?: readonly Share[];
}

/** Who may use a session. A subagent has its parent's. */
export interface SessionAccess extends Owned {
  /** The role of the token that made it. */
  ownerRole: Role;
  shares: Share[];
}

/**
 * The owner has them all. Besides:
 * - `read` what is stored: any share, and operators.
 * - `stop` a turn: a write share, and operators.
 * - `write` messages and approvals, and so run commands: a write share.
 * - `manage`, which is to delete, drain or revoke: operators.
 * - `own`, which is to change settings, share, fork or see carried files: nobody.
 */
export type Right = "read" | "stop" | "write" | "manage" | "own";

export function isRole(name: string): name is Role {
  return roles.includes(name as Role);
}

export function hasRole(role: Role, needed: Role): boolean {
  return roles.indexOf(role) >= roles.indexOf(needed);
}

export function lesserRole(a: Role, b: Role): Role {
  return hasRole(a, b) ? b : a;
}

function sharesFor(userId: string, { shares = [] }: Owned): Share[] {
  return shares.filter(({ user }) => user === userId || user === everyone);
}

/** Whether it is in the user's lists. An operator may read more, but must ask for it. */
export function isListedFor(userId: string, owned: Owned): boolean {
  return owned.owner === userId || sharesFor(userId, owned).length > 0;
}

export function hasWriters({ shares = [] }: Owned): boolean {
  return shares.some(({ write }) => write);
}

/** May this user do this? Every entrance asks here. */
export function may({ userId, role, userRole }: Actor, right: Right, owned: Owned): boolean {
  if (right === "read") return userRole === "operator" || isListedFor(userId, owned);
  if (role === "viewer") return false;
  if (owned.owner === userId) return true;
  if (role === "operator" && (right === "stop" || right === "manage")) return true;
  return (right === "stop" || right === "write") && sharesFor(userId, owned).some(({ write }) => write);
}

export function requireRole({ role }: Actor, needed: Role): void {
  if (hasRole(role, needed)) return;
  const message =
    role === "viewer"
      ? `A viewer's token can only read. This needs ${needed === "member" ? "a member's or " : ""}an operator's.`
      : "This needs an operator's token.";
  throw new BatonError("forbidden", message);
}

/** Names are in lower case ASCII, so that no two look alike in a share or in the audit. */
export function isUserName(name: string): boolean {
  return /^[a-z0-9][a-z0-9._@-]{0,62}$/.test(name);
}

export function noSuchUser(name: string): BatonError {
  return new BatonError("not_found", `There is no user ${name.slice(0, 70)}. \`baton user list\` shows them all.`);
}

export function noSuchSession(id: string): BatonError {
  return new BatonError("not_found", `There is no session ${id.slice(0, 40)}. \`baton session list\` shows them all.`);
}

/** A session that the user may not read does not exist for them. */
export function requireRight(actor: Actor, right: Right, { id, access }: { id: string; access: Owned }): void {
  if (may(actor, right, access)) return;
  if (!may(actor, "read", access)) throw noSuchSession(id);
  requireRole(actor, "member");
  const advice =
    right === "write" || right === "stop"
      ? `They can let you take part with \`baton session share ${id} ${actor.userId} --write\`.`
      : "Only they can do that.";
  throw new BatonError("forbidden", `Session ${id} belongs to ${access.owner}. ${advice}`);
}

/** The access of a session that `actor` makes. */
export function ownedBy({ userId, role }: Actor): SessionAccess {
  return { owner: userId, ownerRole: role, shares: [] };
}
