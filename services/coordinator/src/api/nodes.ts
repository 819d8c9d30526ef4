import { BatonError, type Empty, type Node, nodeNamed } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { createInvite } from "../auth/grants.ts";
import type { MembershipParts } from "../link/membership.ts";
import { remove } from "../link/membership.ts";
import { type Actor, may } from "../session/access.ts";
import { type NodeState, nodeView } from "../session/fleet.ts";
import { writeAudit } from "../store/audit.ts";
import { readNodes, setDraining } from "../store/nodes.ts";
import type { Handlers } from "./call.ts";

export interface NodesParts extends MembershipParts {
  clock: Clock;
}

export function nodesApi(parts: NodesParts): Handlers<"nodes"> {
  const { store, address, dispatcher, clock } = parts;
  const find = async (name: string): Promise<NodeState> => nodeNamed(await readNodes(store.sql), name);

  /** Members manage their own machines. The entry is written first, so that no change goes unrecorded. */
  async function manage(name: string, actor: Actor, action: string): Promise<NodeState> {
    const node = await find(name);
    if (!may(actor, "manage", node)) {
      throw new BatonError("forbidden", `${node.name} belongs to ${node.owner}. Only they or an operator can do that.`);
    }
    await writeAudit(store.sql, { userId: actor.userId, action, target: node.name });
    return node;
  }

  async function drain(name: string, actor: Actor, draining: boolean, deadlineSeconds?: number): Promise<Node> {
    const { id } = await manage(name, actor, draining ? "node.drain" : "node.undrain");
    await setDraining(store, id, draining, deadlineSeconds === undefined ? 0 : clock.now() + deadlineSeconds * 1000);
    await dispatcher.nodeChanged(id);
    return nodeView(await find(name));
  }

  return {
    list: async () => ({ nodes: (await readNodes(store.sql)).map(nodeView) }),
    invite: (request, { caller }) => createInvite(store, address, request, caller),
    drain: ({ name, deadlineSeconds }, { caller }) => drain(name, caller, true, deadlineSeconds),
    undrain: ({ name }, { caller }) => drain(name, caller, false),
    remove: async ({ name }, { caller }): Promise<Empty> => {
      await remove(parts, (await manage(name, caller, "node.remove")).id);
      return {};
    },
  };
}
