import { BatonError, limits, type Share, Stop } from "@baton/protocol";
import { type Actor, everyone, lesserRole } from "../access.ts";
import { audit } from "../audit.ts";
import { invalid } from "../checks.ts";
import type { SessionEdit } from "../edit.ts";
import { type Fleet, isPersonal } from "../fleet.ts";
import { isChosen } from "../placement/place.ts";
import type { SessionState } from "../state.ts";
import type { Transaction } from "../transaction.ts";
import { holdQueue } from "../turns.ts";
import { stop } from "./messages.ts";

/** A listed session, and then its subagents, which always have its access. */
export type Family = [SessionEdit, ...SessionEdit[]];

export function setAccess(family: Family, change: Partial<SessionState["access"]>): void {
  const [{ session }] = family;
  if (session.parentId !== null) {
    throw new BatonError("conflict", `This is a subagent. It is shared with its parent, ${session.parentId}.`);
  }
  const access = { ...session.access, ...change };
  for (const edit of family) {
    edit.session.access = access;
    edit.effects.updated = true;
  }
}

const nameOf = (user: string): string => (user === everyone ? "every user" : user);

/** What the owner gives away with a write share. A writer can approve any call, so no level of permissions bounds it. */
function reachOfWriter(session: SessionState, { nodes }: Fleet): string {
  const own = nodes.find((node) => isPersonal(node) && node.owner === session.access.owner && isChosen(node, session));
  if (!own) return "They can run any command that the session can, with its files and secrets.";
  return `The session runs on your machine ${own.name}, so they can run commands there as you, and read or change any file that you can.`;
}

export function share(family: Family, { user, write }: Share, fleet: Fleet): string {
  const [edit] = family;
  const { owner, shares } = edit.session.access;
  if (user === owner) throw invalid("The session is yours already.");
  const others = shares.filter((other) => other.user !== user);
  if (others.length >= limits.maxShares) {
    throw invalid(`A session can be shared with ${limits.maxShares} users by name. --all shares it with everyone.`);
  }
  setAccess(family, { shares: [...others, { user, write }] });
  audit(edit, owner, "session.share", `${nameOf(user)}: ${write ? "write" : "read"}`);
  const shared = `Shared with ${nameOf(user)}, who can read the conversation and the stored files`;
  return write ? `${shared}, send messages and answer approvals. ${reachOfWriter(edit.session, fleet)}` : `${shared}.`;
}

/** With no `user`, it ends every share. */
export function unshare(family: Family, user: string): string {
  const [edit] = family;
  const { owner, shares } = edit.session.access;
  const kept = user ? shares.filter((other) => other.user !== user) : [];
  const ended = shares.filter((other) => !kept.includes(other)).map((other) => nameOf(other.user));
  setAccess(family, { shares: kept });
  if (ended.length > 0) audit(edit, owner, "session.unshare", ended.join(", "));
  const left = kept.map((other) => nameOf(other.user)).join(", ");
  return left ? `The session is still shared with ${left}.` : "The session is shared with nobody.";
}

/** Takes a removed user out of a session. True if it was theirs: it is then stopped, and waits for its new owner. */
export function handOver(family: Family, userId: string, heir: Actor, tx: Transaction): boolean {
  const [edit] = family;
  const { owner, ownerRole, shares } = edit.session.access;
  const kept = shares.filter(({ user }) => user !== userId);
  if (owner !== userId) {
    setAccess(family, { shares: kept });
    return false;
  }
  stop(edit, Stop.create(), tx);
  holdQueue(edit);
  // The heir has agreed to none of this: the names would now mean their secrets, and a writer could reach their machines.
  const { settings, workspace } = edit.session.options;
  settings.secrets = [];
  if (workspace.repo) workspace.repo.secret = "";
  const readers = kept.filter(({ user }) => user !== heir.userId).map(({ user }) => ({ user, write: false }));
  setAccess(family, { owner: heir.userId, ownerRole: lesserRole(ownerRole, heir.role), shares: readers });
  return true;
}
