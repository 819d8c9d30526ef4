import { hasWriters } from "../access.ts";
import { isPersonal, type NodeState } from "../fleet.ts";
import type { SessionState } from "../state.ts";

/**
 * Whether the node must keep the session from everything but its own files. All sessions on a node share one Unix user,
 * so only those who have that user's powers anyway go unconfined: its owner, and on the cluster's servers an operator.
 */
export function isGuestOn(node: NodeState, { access, options }: Pick<SessionState, "access" | "options">): boolean {
  if (node.profile.trustsGuests) return false;
  if (isPersonal(node)) return access.owner !== node.owner;
  if (access.ownerRole !== "operator") return true;
  // Whoever may write runs commands too. An operator who shares a directory of the server lends the server with it.
  return hasWriters(access) && options.workspace.node !== node.name;
}
