import { type Capability, type Node, NodeProfile } from "@baton/protocol";

export interface NodeState {
  id: string;
  name: string;
  profile: NodeProfile;
  boot: number;
  standing: "live" | "silent" | "dead" | "removed";
  draining: boolean;
  /** The deadline of its drain, or 0. */
  drainByMs: number;
  /** It is shutting down. */
  leaving: boolean;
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
}

export function takesWork(node: NodeState | undefined): boolean {
  return node?.standing === "live" && !node.draining && !node.leaving;
}

/** A profile that an older release stored lacks the fields added since. */
export function hasCapability({ profile }: { profile: Partial<NodeProfile> }, capability: Capability): boolean {
  return profile.capabilities?.includes(capability) ?? false;
}

export function nodeView(node: NodeState): Node {
  const state = node.standing !== "live" ? "offline" : takesWork(node) ? "online" : "draining";
  const { name, profile, running, seenAtMs } = node;
  return { ...NodeProfile.create(profile), name, state, running, lastSeenMs: seenAtMs };
}

export function nodeById({ nodes }: Fleet, id: string | undefined): Readonly<NodeState> | undefined {
  return nodes.find((node) => node.id === id);
}
