import type { EventBody, NodeChanged_Reason } from "@baton/protocol";
import type { SessionEdit } from "../edit.ts";
import { changeFiles } from "../files.ts";
import { type Fleet, type NodeState, nodeById, takesWork } from "../fleet.ts";
import { type FilesState, holdsSlot, type SessionState } from "../state.ts";
import type { Transaction } from "../transaction.ts";
import { nextPrompt, openTurn } from "../turns.ts";
import { isGuestOn } from "./guests.ts";
import { isFull, misfitOf } from "./place.ts";

export function release({ session }: SessionEdit, handedOff = false): void {
  session.assignment.holder = null;
  session.files.handedOff = handedOff;
}

/** Why the session is on another node than before, if that is to be logged. */
function reasonFor({ location, turn }: SessionState, node: NodeState, fleet: Fleet): NodeChanged_Reason | undefined {
  const leftBy = turn.open?.leftBy;
  if (node.id === location.nodeId) return leftBy === "failover" ? "failover" : undefined;
  if (node.name === location.moveTo) return "moved";
  if (leftBy) return leftBy;
  const last = nodeById(fleet, location.nodeId);
  if (!location.nodeId || takesWork(last)) return "placed";
  return last?.draining || last?.leaving || last?.sleeping ? "drained" : "failover";
}

/** Says so if the session starts on another node than the one that was asked for. */
function passedOver(session: SessionState, node: NodeState, fleet: Fleet): EventBody[] {
  const { preferNode } = session.options.placement;
  if (session.location.nodeId || !preferNode || [preferNode, session.location.moveTo].includes(node.name)) return [];
  const preferred = fleet.nodes.find(({ name }) => name === preferNode);
  const why = preferred
    ? (misfitOf(preferred, session, fleet)?.[0] ?? (isFull(preferred) && "is full"))
    : "was removed";
  const message = `${preferNode} ${why || "lacks the session's files"}, so the session starts on ${node.name}.`;
  return [{ type: "notice", code: "started_elsewhere", message }];
}

/** The user's own directory is used until the session first leaves it, and again only after a move there. */
function siteOn({ options, files, location }: SessionState, node: NodeState): FilesState["site"] {
  if (node.name !== options.workspace.node) return "owned";
  return files.site === "owned" && location.moveTo === node.name ? "merge_home" : files.site;
}

/** Makes `node` the holder under a new epoch. With `errand`, no turn is opened. */
export function assign(edit: SessionEdit, node: NodeState, tx: Transaction, errand: boolean): void {
  const { session } = edit;
  const { meta, assignment, location, files } = session;
  const bodies: EventBody[] = [];
  const prompt = session.turn.open || errand ? undefined : nextPrompt(edit);
  if (prompt) bodies.push(openTurn(edit, prompt, tx));
  const reason = reasonFor(session, node, tx.fleet);
  if (reason) bodies.push({ type: "node_changed", from: location.node, reason, leftAtMs: session.turn.open?.leftAtMs });
  bodies.push(...passedOver(session, node, tx.fleet));

  const site = siteOn(session, node);
  const arrives = node.id !== location.nodeId;
  // The last checkpoint taken at home is the last state that both sides shared.
  if (files.site === "home" && site !== "home") changeFiles(edit, { kind: "copy", tree: "base" });
  if (arrives || site !== files.site || location.arrivalEpoch === 0) {
    location.arrivalEpoch = assignment.epoch + 1;
    location.movedEpoch = undefined;
  }
  if (location.moveTo === node.name) location.moveTo = "";
  if (!location.visited.includes(node.id)) location.visited.push(node.id);
  if (!meta.platform && !meta.startedBy) meta.origin = node.profile.kind;
  if (session.turn.open) session.turn.open = { ...session.turn.open, leftBy: undefined, leftAtMs: undefined };
  session.location = { ...location, nodeId: node.id, node: node.name };
  session.files = { ...files, site, handedOff: false, hasBackground: files.hasBackground && !arrives };
  assignment.holder = { nodeId: node.id, boot: node.boot, ...(isGuestOn(node, session) && { isGuest: true }) };
  edit.effects.assigned = edit.raiseEpoch(bodies, tx.nowMs);
}

/** The holder is lost: whatever it sends from now on is refused. */
export function takeFromHolder(edit: SessionEdit, nowMs: number): void {
  const { session } = edit;
  if (session.turn.open) {
    session.turn.open.leftBy = "failover";
    session.turn.open.leftAtMs ??= nowMs;
    // The turn goes on from its last checkpoint, on any node.
    session.files.hasBackground = false;
  }
  // A turn that waits for a person or a subagent can't be what kills its node.
  if (holdsSlot(session)) session.assignment.recoveries++;
  release(edit);
  edit.raiseEpoch([], nowMs);
}
