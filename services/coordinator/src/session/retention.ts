import type { SessionEdit } from "./edit.ts";
import { changeFiles } from "./files.ts";
import type { SessionState } from "./state.ts";

/** Nothing runs or waits in it, and its checkpoint is as new as its files. */
export function isAtRest({ status, inbox, files }: SessionState): boolean {
  return status.state === "idle" && inbox.length === 0 && !files.hasBackground && !files.checkpointProblem;
}

export function isExpired(session: SessionState, keepMs: number, nowMs: number): boolean {
  return isAtRest(session) && !session.meta.pinned && session.meta.updatedAtMs < nowMs - keepMs;
}

/** Deletes the stored files, and says so in the log. */
export function dropFiles(edit: SessionEdit, nowMs: number): void {
  const { session } = edit;
  changeFiles(edit, { kind: "drop" });
  if (session.files.treeVersion === 0) return;
  const { kind, node, dir } = session.options.workspace;
  const next = kind === "portable" ? `in ${dir} on ${node}` : "in an empty directory";
  const message = `Retention deleted this session's stored files. It goes on ${next}.`;
  edit.raiseEpoch([{ type: "notice", code: "retention", message }], nowMs);
  // Counts as a new arrival, so that no node sends a difference from the deleted tree.
  session.location.arrivalEpoch = session.assignment.epoch;
  session.files.treeVersion = 0;
  if (kind === "portable") session.files.site = "home";
}

/** Lets a node remove its copy of an expired session's files, since a checkpoint can bring them back. False if it may not. */
export function releaseCopy({ session }: SessionEdit, nodeId: string, keepMs: number, nowMs: number): boolean {
  const { location, files, assignment } = session;
  if (!location.visited.includes(nodeId) || !isExpired(session, keepMs, nowMs)) return false;
  // Its next turn there is an arrival: the model is told, and `setup` runs.
  if (location.nodeId === nodeId && files.site === "owned") location.arrivalEpoch = assignment.epoch + 1;
  return true;
}
