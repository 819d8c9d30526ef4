import { BatonError, type Move, nodeNamed } from "@baton/protocol";
import type { SessionEdit } from "../edit.ts";
import { type Fleet, nodeById, nodeView, takesWork } from "../fleet.ts";
import type { SessionState } from "../state.ts";
import type { Transaction } from "../transaction.ts";
import { misfitOf, onlyNodeWithFiles } from "./place.ts";

/** Why a move to that node can't happen, however long it waits. */
export function obstacleToMove(session: SessionState, to: string, { nodes }: Fleet): string | undefined {
  const { location, files } = session;
  const target = nodes.find(({ name }) => name === to);
  if (!takesWork(target)) return `${to} ${target ? `is ${nodeView(target).state}` : "was removed"}.`;
  if (files.checkpointProblem) {
    return `It stays on ${location.node} until a checkpoint succeeds. ${files.checkpointProblem}`;
  }
  const source = onlyNodeWithFiles(session)?.node;
  const isGone = source && !nodes.some(({ name }) => name === source);
  return isGone
    ? `Its files are only on ${source}, which was removed. Join that machine again under that name.`
    : undefined;
}

export function move(edit: SessionEdit, request: Move, { fleet }: Transaction): string {
  const { session } = edit;
  const { location } = session;
  const { workspace, placement } = session.options;
  const target = nodeNamed(fleet.nodes, request.node);
  const { name } = target;
  const from = location.node || workspace.node;
  const comesHome = name === workspace.node && session.files.site === "owned";
  location.moveProblem = undefined;
  edit.effects.updated = edit.effects.controlChanged = true;
  if (name === from && !comesHome) {
    location.moveTo = "";
    return `The session is already on ${name}.`;
  }
  location.namedNode = name;
  const misfit = misfitOf(target, session, fleet);
  if (misfit) throw new BatonError("conflict", `The session can't move to ${name}, which ${misfit[0]}.`);
  const obstacle = obstacleToMove(session, name, fleet);
  if (obstacle) throw new BatonError("conflict", `The session can't move to ${name}. ${obstacle}`);
  if (workspace.kind === "fixed" && !request.copyDirectory) {
    const message = `Moving copies ${workspace.dir} from ${workspace.node} into the cluster, without what git ignores. Add --yes to go ahead.`;
    throw new BatonError("needs_consent", message);
  }
  if (workspace.kind === "fixed") workspace.kind = "portable";
  session.options.placement = { ...placement, node: placement.node && name };
  location.moveTo = name;
  const isOnLaptop = nodeById(fleet, location.nodeId)?.profile.kind === "local";
  const advice = isOnLaptop ? ` Keep ${from} awake until it has moved.` : "";
  return `Moving to ${name}${session.assignment.holder ? " at the end of this round" : ""}.${advice}`;
}
