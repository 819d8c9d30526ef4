import { limits, type Problem, splitModelName } from "@baton/protocol";
import type { Draft } from "../draft.ts";
import { parentOf, type Scene, type TurnReader } from "../scene.ts";
import { hasItem, holdsSlot, type SessionState } from "../state.ts";
import { assign, release } from "./assign.ts";
import { type NodeState, takesWork } from "./fleet.ts";
import { type Choice, isFull, lineOf, place, reachesModel } from "./place.ts";
import { followParent, reportToParent } from "./subagents.ts";
import { type Ending, endTurn, nextPrompt, promoteSteers, refusePrompt } from "./turns.ts";

function nodeById(scene: Scene, id: string | null): NodeState | undefined {
  return scene.fleet.nodes.find((node) => node.id === id);
}

function setState(draft: Draft, state: SessionState["state"], waitingReason = "", line: string | null = null): void {
  const { session } = draft;
  draft.updated ||= session.state !== state || session.waitingReason !== waitingReason;
  Object.assign(session, { state, waitingReason, line });
}

/** Keeps the fleet's count of used slots true as the transaction goes on. */
function countSlot(draft: Draft, scene: Scene, counted: Map<Draft, string | null>): void {
  const { session, before } = draft;
  const was = counted.has(draft) ? counted.get(draft) : before?.heldSlot ? before.holder : null;
  const now = holdsSlot(session) && !draft.deleted ? session.holder : null;
  for (const [id, step] of [
    [was, -1],
    [now, 1],
  ] as const) {
    const node = nodeById(scene, id ?? null);
    if (node) node.running += step;
  }
  counted.set(draft, now);
}

function holderStanding(draft: Draft, scene: Scene): "live" | "silent" | "dead" {
  const { session } = draft;
  const node = nodeById(scene, session.holder);
  const workspaceLeft =
    session.workspace.kind === "shared" && parentOf(draft, scene)?.session.holder !== session.holder;
  if (!node || node.boot !== session.boot || workspaceLeft) return "dead";
  return node.standing === "live" || node.standing === "silent" ? node.standing : "dead";
}

function choose(draft: Draft, scene: Scene): Choice {
  const { session } = draft;
  if (session.workspace.kind !== "shared") return place(session, scene.fleet);
  const parent = parentOf(draft, scene);
  const node = parent && holderStanding(parent, scene) === "live" ? nodeById(scene, parent.session.holder) : undefined;
  if (!node || (parent && wantsToLeave(parent, node, scene)))
    return { nodes: [], reason: "its parent is between nodes" };
  return isFull(node) ? { nodes: [], reason: `${node.name} is full` } : { nodes: [node], reason: "" };
}

function wantsToLeave(draft: Draft, holder: NodeState, scene: Scene): boolean {
  const { session } = draft;
  if (session.workspace.kind === "shared") {
    const parent = parentOf(draft, scene);
    return parent !== undefined && wantsToLeave(parent, holder, scene);
  }
  return holder.leaving || session.moveTo !== "" || (holder.draining && choose(draft, scene).nodes.length > 0);
}

function keepHeld(draft: Draft, holder: NodeState, scene: Scene): void {
  const { session } = draft;
  const handOff = wantsToLeave(draft, holder, scene) && !session.children.some(({ sharing }) => sharing);
  const handOffByMs = (handOff && holder.drainByMs) || undefined;
  draft.controlChanged ||= handOff !== session.handOff || handOffByMs !== session.handOffByMs;
  session.handOffByMs = handOffByMs;
  session.handOff = handOff;
  setState(draft, session.pending.length > 0 ? "needs_input" : "running");
}

/** Why no node, present or away, could ever call the session's model. */
function modelProblem(session: SessionState, { fleet, adviseOnModel }: Scene): Problem | undefined {
  const model = session.settings.model || fleet.model || "";
  const { provider } = splitModelName(model);
  if (fleet.relayed.includes(provider) || fleet.nodes.some((node) => reachesModel(node, session, fleet)))
    return undefined;
  return { code: "no_model", message: adviseOnModel(model || undefined) };
}

/** Why the turn, open or next, must end without a holder. */
function endingOf(draft: Draft, scene: Scene): Ending | undefined {
  const { session } = draft;
  if (hasItem(draft, "stop")) return { reason: "stopped" };
  if (session.openTurn && session.recoveries > limits.maxRecoveries) {
    const message = `The turn lost its node ${session.recoveries} times with no call finishing in between, last ${session.node}. One of its commands may be ending the node.`;
    return { reason: "failed", error: { code: "recovery_cap", message } };
  }
  const error = session.openTurn ? undefined : modelProblem(session, scene);
  return error && { reason: "failed", error };
}

/** The holder is lost: whatever it sends from now on is refused. */
export function takeFromHolder(draft: Draft, nowMs: number): void {
  const { session } = draft;
  if (session.openTurn) session.leftBy = "failover";
  // A turn that waits for a person or a subagent can't be what kills its node.
  if (holdsSlot(session)) session.recoveries++;
  session.hasBackground = false;
  release(draft);
  draft.raiseEpoch([], nowMs);
}

/** A move that can't happen is given up, so that the session goes on where it can. */
function dropHopelessMove(session: SessionState, scene: Scene): void {
  const target = scene.fleet.nodes.find(({ name }) => name === session.moveTo);
  if (session.moveTo && (!takesWork(target) || session.checkpointProblem)) session.moveTo = "";
}

function waitOrAssign(draft: Draft, scene: Scene): void {
  const { session } = draft;
  const { nodes, reason } = choose(draft, scene);
  const [node] = nodes;
  const line = session.workspace.kind === "shared" ? `parent ${session.parentId}` : lineOf(session, scene.fleet);
  const behind = scene.lineFronts.some((front) => front.line === line && front.waitingSinceMs < session.waitingSinceMs);
  if (!node || behind) {
    setState(draft, "waiting", node ? "earlier sessions are waiting for the same nodes" : reason, line);
    return;
  }
  if (session.holder) takeFromHolder(draft, scene.nowMs);
  if (session.recoveries > limits.maxRecoveries && session.openTurn) return;
  // On its way to another node, a session first goes back to its last one to be checkpointed.
  assign(draft, node, scene, session.moveTo !== "" && session.moveTo !== node.name);
  keepHeld(draft, node, scene);
}

/** Takes one session to where its state says it should be: held, waiting with a reason, or idle. */
async function settle(draft: Draft, scene: Scene, readTurn: TurnReader): Promise<void> {
  const { session } = draft;
  dropHopelessMove(session, scene);
  if (session.holder) {
    const standing = holderStanding(draft, scene);
    if (standing === "live") return keepHeld(draft, nodeById(scene, session.holder) as NodeState, scene);
    // A silent holder keeps the session, and its command, until another node can take over.
    if (standing === "dead" || hasItem(draft, "stop")) takeFromHolder(draft, scene.nowMs);
  }

  if (!session.openTurn && !nextPrompt(draft)) promoteSteers(draft, false);
  const prompt = session.openTurn ? undefined : nextPrompt(draft);
  const ending = session.holder ? undefined : endingOf(draft, scene);
  if (ending && (session.openTurn || prompt)) {
    if (prompt) refusePrompt(draft, prompt, ending, scene.nowMs);
    else endTurn(draft, await readTurn(draft), ending, scene.nowMs);
    return settle(draft, scene, readTurn);
  }
  // An errand that can't be run, or that keeps losing its node, is dropped.
  if (!session.openTurn && !prompt && (ending || session.recoveries > limits.maxRecoveries)) {
    draft.removeWhere(({ kind }) => kind?.$case !== "message");
    Object.assign(session, { moveTo: "", recoveries: 0 });
  }

  const hasErrand = session.moveTo !== "" || hasItem(draft, "compact", "snapshot");
  if (!session.holder && !session.openTurn && !prompt && !hasErrand) return setState(draft, "idle");
  waitOrAssign(draft, scene);
  if (!session.holder && session.openTurn && session.recoveries > limits.maxRecoveries)
    await settle(draft, scene, readTurn);
}

/** A session's place in line: an open turn keeps the one its prompt had. */
function takePlaceInLine(draft: Draft, scene: Scene): void {
  const { session, before } = draft;
  const continues =
    session.openTurn || session.state === "waiting" || (session.holder && session.holder === before?.holder);
  if (!continues)
    session.waitingSinceMs = Math.max(session.updatedAtMs, nextPrompt(draft)?.message.acceptedAtMs ?? scene.nowMs);
}

/** Settles every session of a transaction, the longest waiting first. */
export async function settleAll(scene: Scene, readTurn: TurnReader): Promise<void> {
  const counted = new Map<Draft, string | null>();
  const all = [...scene.drafts.values()];
  for (const draft of all) {
    countSlot(draft, scene, counted);
    takePlaceInLine(draft, scene);
  }
  const drafts = all
    .filter(({ deleted }) => !deleted)
    .sort((a, b) => a.session.waitingSinceMs - b.session.waitingSinceMs);
  const settleOne = async (draft: Draft): Promise<void> => {
    await settle(draft, scene, readTurn);
    countSlot(draft, scene, counted);
  };
  for (const draft of drafts) if (draft.session.parentId === null) await settleOne(draft);
  for (const child of drafts) {
    const parent = parentOf(child, scene);
    if (!parent) continue;
    followParent(child, parent);
    await settleOne(child);
    await reportToParent(child, parent, readTurn);
    await settleOne(parent);
  }
}
