// Which node a shell or a forward goes to. A shell needs the session's files, so its holder opens it.
import { BatonError, capabilities, type ForwardRequest, type StreamAddress } from "@baton/protocol";
import type { SessionEdit } from "../edit.ts";
import { type Fleet, hasCapability, type NodeState, nodeById } from "../fleet.ts";
import type { SessionState } from "../state.ts";
import type { Transaction } from "../transaction.ts";
import { assign } from "./assign.ts";
import { controlOf } from "./control.ts";
import { isGuestOn } from "./guests.ts";
import { place } from "./place.ts";

function requireStreams(node: NodeState): NodeState {
  if (hasCapability(node, "streams")) return node;
  throw new BatonError("conflict", `${node.name} is too old for ${capabilities.streams}. Upgrade Baton there.`);
}

function refuseSubagent({ parentId }: SessionState): void {
  if (parentId !== null) throw new BatonError("conflict", `This is a subagent. Use its parent, ${parentId}.`);
}

/** The node that has whatever the session left running. Undefined if it has had none, or that node has stopped. */
export function nodeWithProcesses({ location }: SessionState, nodes: readonly NodeState[]): NodeState | undefined {
  const node = nodes.find(({ id }) => id === location.nodeId);
  if (node?.standing === "silent") throw new BatonError("not_held", `The session's node, ${node.name}, is away.`);
  return node?.standing === "live" ? requireStreams(node) : undefined;
}

/** A forward places nothing: on any other node, nothing of the session would be listening. */
export function planForward(
  edit: SessionEdit,
  address: StreamAddress,
  tx: Transaction,
): { nodeId: string; request: ForwardRequest } {
  const { session } = edit;
  refuseSubagent(session);
  const node = nodeWithProcesses(session, tx.fleet.nodes);
  if (!node) throw new BatonError("not_held", "The session is on no node now. A prompt or a shell places it.");
  const dir = session.files.site === "owned" ? "" : session.options.workspace.dir;
  const { settings } = controlOf(edit, tx);
  return {
    nodeId: node.id,
    request: { address, sessionId: session.id, settings, dir, isGuest: isGuestOn(node, session) },
  };
}

const noNode = (reason: string): BatonError => new BatonError("conflict", `No node can open a shell now: ${reason}.`);

function placeIdle(session: SessionState, fleet: Fleet): NodeState {
  // Opening a shell is short, so on the node that has the files it waits for no slot.
  const nodes = fleet.nodes.map((node) =>
    node.id === session.location.nodeId
      ? { ...node, profile: { ...node.profile, slots: Number.POSITIVE_INFINITY } }
      : node,
  );
  const choice = place(session, { ...fleet, nodes });
  const node = choice.nodes.find((each) => hasCapability(each, "streams")) ?? choice.nodes[0];
  if (!node) throw noNode(choice.reason);
  return node;
}

/**
 * Asks the holder to connect to `address`, and returns that node's id. It can be repeated. It asks nobody while the
 * session is leaving its node.
 */
export function requestShell(edit: SessionEdit, address: StreamAddress, tx: Transaction): string | undefined {
  const { status, assignment } = edit.session;
  refuseSubagent(edit.session);
  const { repo } = edit.session.options.workspace;
  if (repo && !repo.commit) throw noNode("the session's repository is cloned at the start of its first turn");
  if (status.state === "waiting") throw noNode(status.reason);
  const holder = nodeById(tx.fleet, assignment.holder?.nodeId);
  // Without a holder, a session that is not idle has just been changed in this transaction, and is about to be placed.
  if (holder ? assignment.holder?.handOff : status.state !== "idle") return undefined;
  const node = requireStreams(holder ?? placeIdle(edit.session, tx.fleet));
  if (!edit.items.has(address.streamId)) edit.put({ id: address.streamId, kind: { $case: "shell", value: address } });
  if (!holder) assign(edit, node, tx, true);
  // The holder will say so too, but the shell may have written files by then.
  edit.session.files.hasBackground = true;
  return node.id;
}

/** A request is for one holder. A client that is still waiting makes it again. */
export function dropShellRequests(edit: SessionEdit): void {
  edit.removeWhere(({ kind }) => kind?.$case === "shell");
}
