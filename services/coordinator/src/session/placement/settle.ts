import { timedOut } from "@baton/agent";
import { type Event, limits, type Problem, splitModelName, usesOwnLogin } from "@baton/protocol";
import { budgetProblem, dayAt } from "../budgets.ts";
import { dropCheckpointRequest, nodeToCheckpoint } from "../checkpoints.ts";
import type { SessionEdit } from "../edit.ts";
import { type NodeState, nodeById } from "../fleet.ts";
import { type Activity, type Holder, hasItem, holderOf, holdsSlot, type SessionState } from "../state.ts";
import { copyOf, parentOf, type Transaction } from "../transaction.ts";
import { type Ending, endTurn, nextPrompt, promoteSteers, refusePrompt, type TurnReader } from "../turns.ts";
import { assign, takeFromHolder } from "./assign.ts";
import { releaseIfOver } from "./attempts.ts";
import { inFairOrder, isDueToAnother, noteServed } from "./fairness.ts";
import { isGuestOn } from "./guests.ts";
import { obstacleToMove } from "./move.ts";
import { type Choice, isFull, lineOf, place, reachesModel } from "./place.ts";
import { dropShellRequests } from "./streams.ts";
import { followParent, reportToParent } from "./subagents.ts";

function setActivity({ session, effects }: SessionEdit, activity: Activity): void {
  const { state, reason, waitingSinceMs } = session.status;
  effects.updated ||= activity.state !== state || activity.reason !== reason;
  session.status = { ...activity, waitingSinceMs };
}

function holderStanding(edit: SessionEdit, tx: Transaction): "live" | "silent" | "dead" {
  const { options, assignment } = edit.session;
  const node = nodeById(tx.fleet, assignment.holder?.nodeId);
  if (!node || node.boot !== assignment.holder?.boot) return "dead";
  // A subagent can't go on in a workspace that has left its node.
  if (options.workspace.kind === "shared" && holderOf(parentOf(edit, tx)?.session) !== node.id) return "dead";
  return node.standing === "live" || node.standing === "silent" ? node.standing : "dead";
}

/** Keeps the time at which the holder was last known to be alive, which is where a timeline ends its work. */
function noteAbsence({ session: { turn, assignment } }: SessionEdit, isAbsent: boolean, tx: Transaction): void {
  if (!turn.open) return;
  const node = nodeById(tx.fleet, assignment.holder?.nodeId);
  const seenAtMs = node && node.standing !== "live" ? Math.min(node.seenAtMs, tx.nowMs) : tx.nowMs;
  turn.open.leftAtMs = isAbsent ? (turn.open.leftAtMs ?? seenAtMs) : undefined;
}

function choose(edit: SessionEdit, tx: Transaction): Choice {
  if (edit.session.options.workspace.kind !== "shared") return place(edit.session, tx.fleet);
  const parent = parentOf(edit, tx);
  const node = parent && holderStanding(parent, tx) === "live" && nodeById(tx.fleet, holderOf(parent.session));
  if (!node || wantsToLeave(parent, node, tx)) return { nodes: [], reason: "its parent is between nodes" };
  return isFull(node) ? { nodes: [], reason: `${node.name} is full` } : { nodes: [node], reason: "" };
}

function wantsToLeave(edit: SessionEdit, node: NodeState, tx: Transaction): boolean {
  const { options, location, turn } = edit.session;
  if (options.workspace.kind === "shared") {
    const parent = parentOf(edit, tx);
    return parent !== undefined && wantsToLeave(parent, node, tx);
  }
  // A holder confines a session from the start, so a share that changes that needs a new assignment.
  const { holder } = edit.session.assignment;
  if (holder && isGuestOn(node, edit.session) !== (holder.isGuest ?? false)) return true;
  if (node.leaving || location.moveTo !== "") return true;
  if (!turn.open) return node.draining;
  // A turn leaves a draining or sleeping node only when another can take it.
  return (node.draining || node.sleeping) && choose(edit, tx).nodes.length > 0;
}

/** The session stays with its live holder, which is asked to hand it off if it should be elsewhere. */
function keepHeld(edit: SessionEdit, tx: Transaction): void {
  const { turn, assignment } = edit.session;
  const holder = assignment.holder as Holder;
  const node = nodeById(tx.fleet, holder.nodeId) as NodeState;
  const mustMove = wantsToLeave(edit, node, tx);
  const mustWait = turn.open !== undefined && budgetProblem(edit.session.access.owner, tx) !== undefined;
  const leaves = (mustMove || mustWait) && !turn.children.some(({ sharing }) => sharing);
  // A running command costs no tokens, so a spent budget doesn't cut it short.
  const byMs = mustMove ? node.drainByMs || undefined : dayAt(tx.nowMs).endMs + limits.maxCommandTimeoutSeconds * 1000;
  const handOff = leaves ? { byMs } : undefined;
  edit.effects.controlChanged ||= leaves !== Boolean(holder.handOff) || handOff?.byMs !== holder.handOff?.byMs;
  holder.handOff = handOff;
  setActivity(edit, { state: turn.pending.length > 0 ? "needs_input" : "running" });
}

/** Why no node, present or away, could ever call the session's model. */
function modelProblem(session: SessionState, { fleet, adviseOnModel }: Transaction): Problem | undefined {
  if (usesOwnLogin(session.options.settings)) return undefined;
  const model = session.options.settings.model || fleet.model || "";
  const { provider } = splitModelName(model);
  if (fleet.relayed.includes(provider) || fleet.nodes.some((node) => reachesModel(node, session, fleet)))
    return undefined;
  return { code: "no_model", message: adviseOnModel(model || undefined) };
}

function isPastRecoveryCap({ assignment }: SessionState): boolean {
  return assignment.recoveries > limits.maxRecoveries;
}

/** The deadline of the turn that is open, or else next. A prompt further back meets its own when it is next. */
function dueMsOf(edit: SessionEdit): number | undefined {
  const { turn, assignment } = edit.session;
  if (hasItem(edit, "stop")) return undefined;
  return (turn.open ?? (assignment.holder ? undefined : nextPrompt(edit)?.message))?.deadlineMs;
}

/** Why the turn, open or next, must end without a holder. */
function endingOf(edit: SessionEdit, tx: Transaction): Ending | undefined {
  const { session } = edit;
  const isOverdue = [...edit.items.values()].some((item) => item.timedOut) || (dueMsOf(edit) ?? Infinity) <= tx.nowMs;
  if (isOverdue) return { reason: "failed", error: timedOut };
  if (hasItem(edit, "stop")) return { reason: "stopped" };
  if (session.turn.open && isPastRecoveryCap(session)) {
    const message = `The turn lost its node ${session.assignment.recoveries} times with no call finishing in between, last ${session.location.node}. One of its commands may be ending the node.`;
    return { reason: "failed", error: { code: "recovery_cap", message } };
  }
  const error = session.turn.open ? undefined : modelProblem(session, tx);
  return error && { reason: "failed", error };
}

/** A move that can't happen is given up, so that the session goes on where it can. */
function dropHopelessMove({ session, effects }: SessionEdit, tx: Transaction): void {
  const { location } = session;
  const obstacle = location.moveTo && obstacleToMove(session, location.moveTo, tx.fleet);
  if (!obstacle) return;
  location.moveProblem = `The session did not move to ${location.moveTo}. ${obstacle}`;
  location.moveTo = "";
  effects.updated = true;
}

/** The nodes that would take the session if they had a free slot. */
function wantedNodes(edit: SessionEdit, tx: Transaction): string | undefined {
  const fleet = { ...tx.fleet, nodes: tx.fleet.nodes.map((node) => ({ ...node, running: 0 })) };
  return (
    choose(edit, { ...tx, fleet })
      .nodes.map(({ id }) => id)
      .sort()
      .join(" ") || undefined
  );
}

function waitOrAssign(edit: SessionEdit, tx: Transaction): void {
  const { session } = edit;
  const { options, status, location } = session;
  const asksModel = (session.turn.open || nextPrompt(edit)) && !hasItem(edit, "rewind");
  const overspent = asksModel && budgetProblem(session.access.owner, tx);
  if (overspent) {
    setActivity(edit, { state: "waiting", reason: overspent, line: `budget ${session.access.owner}` });
    return;
  }
  const { nodes, reason } = choose(edit, tx);
  const node = nodes.find((each) => !isDueToAnother(each, session, tx));
  const line = options.workspace.kind === "shared" ? `parent ${session.parentId}` : lineOf(session, tx.fleet);
  const behind = tx.lineFronts.some((front) => front.line === line && front.waitingSinceMs < status.waitingSinceMs);
  if (!node || behind) {
    const why = nodes.length > 0 ? "other sessions are ahead of it in line for the same nodes" : reason;
    setActivity(edit, { state: "waiting", reason: why, wantedNodes: wantedNodes(edit, tx), line });
    return;
  }
  if (session.assignment.holder) takeFromHolder(edit, tx.nowMs);
  if (isPastRecoveryCap(session) && session.turn.open) return;
  // On its way to another node, a session first goes back to its last one to be checkpointed.
  const isPassingThrough = location.moveTo !== "" && location.moveTo !== node.name;
  noteServed(session, tx);
  assign(edit, node, tx, isPassingThrough || hasItem(edit, "rewind"));
  keepHeld(edit, tx);
}

/** Takes one session to where its state says it should be: held, waiting with a reason, or idle. */
function settle(edit: SessionEdit, tx: Transaction, readTurn: TurnReader): void {
  const { session } = edit;
  const { assignment } = session;
  dropHopelessMove(edit, tx);
  if (session.turn.open && (dueMsOf(edit) ?? Infinity) <= tx.nowMs)
    edit.put({ id: tx.newId(), kind: { $case: "stop", value: {} }, timedOut: true });
  if (assignment.holder) {
    const standing = holderStanding(edit, tx);
    noteAbsence(edit, standing !== "live", tx);
    if (standing === "live") {
      keepHeld(edit, tx);
      return;
    }
    // A silent holder keeps the session, and its command, until another node can take over.
    if (standing === "dead" || hasItem(edit, "stop")) takeFromHolder(edit, tx.nowMs);
  }

  dropShellRequests(edit);
  const { open } = session.turn;
  const withFiles = !open && !assignment.holder && !isPastRecoveryCap(session) && nodeToCheckpoint(edit, tx.fleet);
  if (withFiles) {
    // A checkpoint is short, so it waits for no slot.
    assign(edit, withFiles, tx, true);
    keepHeld(edit, tx);
    return;
  }
  // No other node has those files, and nobody should wait for this one.
  dropCheckpointRequest(edit);

  if (!open && !nextPrompt(edit)) promoteSteers(edit, false);
  const prompt = open ? undefined : nextPrompt(edit);
  const ending = assignment.holder ? undefined : endingOf(edit, tx);
  if (ending || isPastRecoveryCap(session)) edit.removeWhere(({ kind }) => kind?.$case === "rewind");
  if (ending && (open || prompt)) {
    if (prompt) refusePrompt(edit, prompt, ending, tx);
    else endTurn(edit, readTurn(edit), ending, tx.nowMs);
    settle(edit, tx, readTurn);
    return;
  }
  // An errand that can't be run, or that keeps losing its node, is dropped.
  if (!open && !prompt && (ending || isPastRecoveryCap(session))) {
    edit.removeWhere(({ kind }) => kind?.$case !== "message");
    session.location.moveTo = "";
    assignment.recoveries = 0;
  }

  const hasErrand = session.location.moveTo !== "" || hasItem(edit, "compact", "snapshot", "rewind", "pullRequest");
  if (open || prompt || hasErrand) {
    waitOrAssign(edit, tx);
    if (!assignment.holder && open && isPastRecoveryCap(session)) settle(edit, tx, readTurn);
    return;
  }
  if (assignment.holder) takeFromHolder(edit, tx.nowMs);
  setActivity(edit, { state: "idle" });
}

/** A session's place in line: an open turn keeps the one its prompt had. */
function takePlaceInLine(edit: SessionEdit, tx: Transaction): void {
  const { turn, status, meta } = edit.session;
  const holder = holderOf(edit.session);
  if (turn.open || status.state === "waiting" || (holder && holder === holderOf(edit.before?.session))) return;
  status.waitingSinceMs = Math.max(meta.updatedAtMs, nextPrompt(edit)?.message.acceptedAtMs ?? tx.nowMs);
}

/** Returns the function that moves a session's slot to its holder, so that the fleet's counts stay true. */
function countSlots(tx: Transaction): (edit: SessionEdit) => void {
  const nodes = new Map(tx.fleet.nodes.map((node) => [node.id, { ...node }]));
  tx.fleet = { ...tx.fleet, nodes: [...nodes.values()] };
  const slotOf = (session?: SessionState): NodeState | undefined =>
    session && holdsSlot(session) ? nodes.get(holderOf(session) as string) : undefined;
  const counted = new Map<SessionEdit, NodeState | undefined>();
  return (edit): void => {
    const from = counted.has(edit) ? counted.get(edit) : slotOf(edit.before?.session);
    const to = edit.effects.deleted ? undefined : slotOf(edit.session);
    if (from) from.running--;
    if (to) to.running++;
    counted.set(edit, to);
  };
}

/** Settles every session of a transaction, in the order that is fair. */
function settleEach(tx: Transaction, readTurn: TurnReader): void {
  const countSlot = countSlots(tx);
  const all = tx.sessions.all();
  for (const edit of all) {
    countSlot(edit);
    takePlaceInLine(edit, tx);
  }
  const edits = all
    .filter(({ effects }) => !effects.deleted)
    .sort((a, b) => a.session.status.waitingSinceMs - b.session.status.waitingSinceMs);
  const settleOne = (edit: SessionEdit): void => {
    settle(edit, tx, readTurn);
    edit.session.status.dueMs = dueMsOf(edit);
    countSlot(edit);
  };
  const parents = edits.filter(({ session }) => session.parentId === null);
  for (const edit of inFairOrder(parents, tx)) settleOne(edit);
  for (const child of edits) {
    const parent = parentOf(child, tx);
    if (!parent) continue;
    followParent(child, parent, tx);
    settleOne(child);
    reportToParent(child, parent, readTurn, tx.nowMs);
    releaseIfOver(child, parent, tx.nowMs);
    settleOne(parent);
  }
}

/**
 * The transaction with every session held, waiting or idle, as its state asks. Ending a turn, or reporting one to a
 * parent, needs its stored records. If `storedTurns` lacks any, the result names those sessions instead: read their
 * last turns, and call again.
 */
export function settleAll<Tx extends Transaction>(
  tx: Tx,
  storedTurns: ReadonlyMap<string, readonly Event[]>,
): { settled: Tx } | { needsTurnsOf: SessionState[] } {
  const settled = { ...copyOf(tx), servedAt: new Map(tx.servedAt) };
  const missing = new Set<SessionState>();
  settleEach(settled, ({ session, before, records }) => {
    const { number } = session.turn;
    if (before?.session.turn.number === number && !storedTurns.has(session.id)) missing.add(before.session);
    return [...(storedTurns.get(session.id) ?? []), ...records].filter(({ turn }) => turn === number);
  });
  return missing.size > 0 ? { needsTurnsOf: [...missing] } : { settled };
}
