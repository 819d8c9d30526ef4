import { type Capability, type Node, NodeProfile } from "@baton/protocol";
import { hasWriters, type Owned, type Role } from "./access.ts";

export interface NodeState {
  id: string;
  name: string;
  /** The user who invited it, and the role of their token. */
  owner: string;
  ownerRole: Role;
  profile: NodeProfile;
  boot: number;
  standing: "live" | "silent" | "dead" | "removed";
  draining: boolean;
  /** The deadline of its drain, or 0. */
  drainByMs: number;
  /** It is shutting down. */
  leaving: boolean;
  /** Its computer is about to sleep. Its commands are kept for when it wakes, unless their turn can go on elsewhere. */
  sleeping: boolean;
  /** Placement knows this only of a node that is not live. */
  seenAtMs: number;
  /** Slots in use. */
  running: number;
}

/** What placement may choose from. */
export interface Fleet {
  readonly nodes: readonly Readonly<NodeState>[];
  /** The cluster's default. */
  model?: string;
  /** Providers that every node reaches through the relay. */
  relayed: readonly string[];
  /** The cluster's config has deny rules, which every node must obey. */
  hasDenyRules?: boolean;
}

export function takesWork(node: NodeState | undefined): boolean {
  return node?.standing === "live" && !node.draining && !node.leaving && !node.sleeping;
}

/** A profile that an older release stored lacks the fields added since. */
export function hasCapability({ profile }: { profile: Partial<NodeProfile> }, capability: Capability): boolean {
  return profile.capabilities?.includes(capability) ?? false;
}

/** A laptop, or any machine of a member's. It runs its owner's sessions, and no others unless it is shared. */
export function isPersonal({ profile, ownerRole }: NodeState): boolean {
  return profile.kind === "local" || ownerRole !== "operator";
}

/** Whether the node runs such sessions: all of them, those that name it, or none. */
export function admits(node: NodeState, session: Owned): "all" | "named" | "none" {
  if (!isPersonal(node)) return "all";
  // A share must not bring another user's commands to a laptop by way of a failover.
  if (node.owner === session.owner) return hasWriters(session) ? "named" : "all";
  return node.profile.shared ? "named" : "none";
}

export function nodeView(node: NodeState): Node {
  const state = node.standing !== "live" ? "offline" : takesWork(node) ? "online" : "draining";
  const { name, profile, running, seenAtMs, owner } = node;
  return {
    ...NodeProfile.create(profile),
    name,
    state,
    running,
    lastSeenMs: seenAtMs,
    owner,
    personal: isPersonal(node),
  };
}

export function nodeById({ nodes }: Fleet, id: string | undefined): Readonly<NodeState> | undefined {
  return nodes.find((node) => node.id === id);
}
