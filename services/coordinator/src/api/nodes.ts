import { type Empty, type Node, nodeNamed } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { createInvite } from "../auth/grants.ts";
import type { MembershipParts } from "../link/membership.ts";
import { remove } from "../link/membership.ts";
import { type NodeState, nodeView } from "../session/fleet.ts";
import { readNodes, setDraining } from "../store/nodes.ts";
import type { Handlers } from "./call.ts";

export interface NodesParts extends MembershipParts {
  clock: Clock;
}

export function nodesApi(parts: NodesParts): Handlers<"nodes"> {
  const { store, address, dispatcher, clock } = parts;
  const find = async (name: string): Promise<NodeState> => nodeNamed(await readNodes(store.sql), name);

  async function drain(name: string, draining: boolean, deadlineSeconds?: number): Promise<Node> {
    const { id } = await find(name);
    await setDraining(store, id, draining, deadlineSeconds === undefined ? 0 : clock.now() + deadlineSeconds * 1000);
    await dispatcher.nodeChanged(id);
    return nodeView(await find(name));
  }

  return {
    list: async () => ({ nodes: (await readNodes(store.sql)).map(nodeView) }),
    invite: (request, { caller }) => createInvite(store, address, request, caller),
    drain: ({ name, deadlineSeconds }) => drain(name, true, deadlineSeconds),
    undrain: ({ name }) => drain(name, false),
    remove: async ({ name }): Promise<Empty> => {
      await remove(parts, (await find(name)).id);
      return {};
    },
  };
}
