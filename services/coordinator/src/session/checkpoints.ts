// When a node is asked for a checkpoint outside the calls that always take one.
import type { Receipt } from "@baton/protocol";
import type { SessionEdit } from "./edit.ts";
import { type Fleet, type NodeState, nodeById } from "./fleet.ts";
import { hasItem, type SessionState } from "./state.ts";
import type { Transaction } from "./transaction.ts";

/** The node that has the session's files, if it can be reached. */
function liveNodeOf({ location }: SessionState, fleet: Fleet): NodeState | undefined {
  const node = nodeById(fleet, location.nodeId);
  return node?.standing === "live" ? node : undefined;
}

export function dropCheckpointRequest(edit: SessionEdit): void {
  edit.removeWhere(({ kind }) => kind?.$case === "checkpoint");
}

/** An earlier request is replaced, because the node may already have read the files for it. */
function request(edit: SessionEdit, tx: Transaction): string {
  const id = tx.newId();
  dropCheckpointRequest(edit);
  edit.put({ id, kind: { $case: "checkpoint", value: {} } });
  return id;
}

/** What a user's request for a checkpoint does. */
export function checkpoint(edit: SessionEdit, tx: Transaction): Pick<Receipt, "message"> & Partial<Receipt> {
  const { options, files, location, turn } = edit.session;
  const { kind, node: home } = options.workspace;
  if (kind === "fixed") return { message: `The session works in a directory on ${home}, which is never copied.` };
  const mayBeNewer = files.hasBackground || files.checkpointProblem !== "" || files.site === "home";
  if (!mayBeNewer || !location.nodeId) return { message: "The stored files are up to date." };
  if (!liveNodeOf(edit.session, tx.fleet)) {
    return { message: `${location.node} is away, and may have newer files than the stored ones.` };
  }
  const when = turn.open && turn.pending.length === 0 ? ", at the end of this step" : "";
  return { itemId: request(edit, tx), message: `Taking a checkpoint on ${location.node}${when}.` };
}

/** A node reports that a background command has ended. In a fixed directory, its errand only updates `hasBackground`. */
export function filesChanged(tx: Transaction, sessionId: string, nodeId: string): void {
  const edit = tx.sessions.get(sessionId);
  if (edit?.session.location.nodeId === nodeId) request(edit, tx);
}

/** Between turns, background commands may have written files that only the last node has. */
export function hasUnsavedBackground({ assignment, options, files }: SessionState): boolean {
  // After a failed checkpoint the session stays with its node, and another attempt would only fail again.
  return !assignment.holder && files.hasBackground && !files.checkpointProblem && options.workspace.kind !== "fixed";
}

/** The open turn, if a routine checkpoint would leave the session's state as it is, and so needs no decision. */
export function turnOfRoutineCheckpoints({ options, turn, files }: SessionState): number | undefined {
  const isSettled = files.treeVersion > 0 && !files.checkpointProblem && !files.hasBackground;
  return turn.open && isSettled && options.workspace.kind !== "shared" ? turn.number : undefined;
}

/** The node that must take a checkpoint before anything else happens to a session that has no holder or open turn. */
export function nodeToCheckpoint(edit: SessionEdit, fleet: Fleet): NodeState | undefined {
  const { session } = edit;
  const node = liveNodeOf(session, fleet);
  if (!node || session.location.moveTo === node.name) return undefined;
  // A drain is about to end the commands, and a restart has ended them.
  const endsCommands = node.draining || node.leaving || node.boot !== session.assignment.lastRelease?.boot;
  return hasItem(edit, "checkpoint") || (hasUnsavedBackground(session) && endsCommands) ? node : undefined;
}
