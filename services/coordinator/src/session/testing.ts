import { NodeProfile, nodeCapabilities } from "@baton/protocol";
import type { NodeState } from "./fleet.ts";

/** An idle node that is online and allows everything. */
export function node(name: string, profile: Partial<NodeProfile> = {}, state: Partial<NodeState> = {}): NodeState {
  return {
    id: name,
    name,
    profile: NodeProfile.create({ slots: 4, maxPermissions: "full", capabilities: [...nodeCapabilities], ...profile }),
    boot: 1,
    standing: "live",
    draining: false,
    drainByMs: 0,
    leaving: false,
    seenAtMs: 0,
    running: 0,
    ...state,
  };
}
