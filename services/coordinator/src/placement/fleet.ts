import { BatonError, type Node, type NodeProfile, nearest } from "@baton/protocol";

export interface NodeState {
  id: string;
  name: string;
  profile: NodeProfile;
  boot: number;
  standing: "live" | "silent" | "dead" | "removed";
  draining: boolean;
  /** It is shutting down. */
  leaving: boolean;
  seenAtMs: number;
  /** Slots in use. */
  running: number;
}

/** What placement may choose from. */
export interface Fleet {
  nodes: readonly NodeState[];
  /** The cluster's default. */
  model?: string;
  /** Providers that every node reaches through the relay. */
  relayed: readonly string[];
}

export function takesWork(node: NodeState | undefined): boolean {
  return node?.standing === "live" && !node.draining && !node.leaving;
}

export function nodeView(node: NodeState): Node {
  const state = node.standing !== "live" ? "offline" : takesWork(node) ? "online" : "draining";
  const { name, profile, running, seenAtMs } = node;
  return { ...profile, name, state, running, lastSeenMs: seenAtMs };
}

/** By name in any letter case. */
export function nodeNamed(nodes: readonly NodeState[], name: string): NodeState {
  const node = nodes.find((n) => n.name === name) ?? nodes.find((n) => n.name.toLowerCase() === name.toLowerCase());
  if (node) return node;
  const names = nodes.map((n) => n.name);
  const hint =
    names.length === 0
      ? "No node has joined: add one with `baton node invite`."
      : `Did you mean ${nearest(name, names)}? \`baton node list\` shows them all.`;
  throw new BatonError("not_found", `There is no node named ${name.slice(0, 100)}. ${hint}`);
}
