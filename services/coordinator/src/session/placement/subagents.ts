import {
  addUsage,
  BatonError,
  builtinAgentName,
  type Event,
  type EventOf,
  isOutsideAgent,
  Placement,
  type Settings,
  ToolResult,
  UserMessage,
} from "@baton/protocol";
import { traceparentOfCall } from "@baton/telemetry";
import { blankSession, resolvePlacement, titleFrom } from "../create.ts";
import type { SessionEdit } from "../edit.ts";
import { changeFiles } from "../files.ts";
import { admits } from "../fleet.ts";
import { projectOf } from "../rules.ts";
import { hasItem, type SessionState } from "../state.ts";
import { noTask } from "../task.ts";
import { addSession, type Transaction } from "../transaction.ts";
import type { TurnReader } from "../turns.ts";
import { startAttempt, takeIfWinner } from "./attempts.ts";
import { onlyNodeWithFiles } from "./place.ts";

function report(parent: SessionEdit, callId: string, result: Partial<ToolResult>): void {
  const value = ToolResult.create({ callId, ...result });
  parent.put({ id: `result-${callId}`, kind: { $case: "subagentResult", value } });
}

/** A subagent is always Baton's own. Below an outside agent, only a fallback can have started it, and lends its model. */
function builtinSettings(parent: Settings): Settings {
  const models = parent.fallback.filter((name) => name === builtinAgentName || name.includes("/"));
  if (!isOutsideAgent(parent.agent)) return { ...parent, fallback: models };
  const [first = builtinAgentName, ...fallback] = models;
  return { ...parent, agent: builtinAgentName, model: first === builtinAgentName ? "" : first, fallback };
}

/** Starts the child that a `subagent_started` record names. */
export function spawn(parent: SessionEdit, record: EventOf<"subagent_started">, tx: Transaction): void {
  const obstacle = onlyNodeWithFiles(parent.session)?.because;
  if (!record.attempt) startSubagent(parent, record, tx);
  else if (!obstacle) startAttempt(parent, record, tx);
  else report(parent, record.callId, { status: "error", output: `The session's files can't be copied: ${obstacle}.` });
}

function startSubagent(parent: SessionEdit, record: EventOf<"subagent_started">, tx: Transaction): void {
  const { callId, childId: id, prompt } = record;
  const { options, turn, files, log } = parent.session;
  const { settings, busyMode, workspace } = options;
  const { access, location } = parent.session;
  // The model names the node, and another user may be the one who asks it to.
  const nodes = tx.fleet.nodes.filter((node) => admits(node, access) === "all" || node.id === location.nodeId);
  let placement: Placement;
  try {
    placement = resolvePlacement(record.placement ?? Placement.create(), nodes, access.owner);
  } catch (error) {
    if (!(error instanceof BatonError)) throw error;
    const names = nodes.map(({ name }) => name).join(", ");
    report(parent, callId, {
      status: "error",
      output: `There is no such node, or the labels are malformed. The nodes are: ${names}.`,
    });
    return;
  }
  const anywhere = !placement.node && Object.keys(placement.labels).length === 0;
  const shares = anywhere || placement.node === parent.session.location.node;
  const left = settings.maxCostUsd && Math.max(settings.maxCostUsd - (log.usage.costUsd ?? 0), Number.MIN_VALUE);
  const chosen = {
    settings: { ...builtinSettings(settings), ...noTask, maxCostUsd: left },
    busyMode,
    placement: shares ? Placement.create() : placement,
    workspace: { kind: shares ? "shared" : "scratch", node: "", dir: "" },
  } as const;
  const child = addSession(tx, {
    ...blankSession(id, parent.session.access, chosen, tx.nowMs, {
      title: titleFrom(prompt),
      project: projectOf(parent.session),
    }),
    parentId: parent.session.id,
  });
  if (!shares && files.treeVersion > 0 && workspace.kind !== "fixed" && !onlyNodeWithFiles(parent.session)) {
    for (const tree of ["current", "start"]) changeFiles(child, { kind: "copy", tree, from: parent.session.id });
    child.session.files.treeVersion = 1;
  }
  const itemId = tx.newId();
  const unattended = turn.open?.unattended;
  const traceparent = turn.open && traceparentOfCall(turn.open, callId);
  const value = UserMessage.create({ text: prompt, itemId, unattended, traceparent, acceptedAtMs: tx.nowMs });
  child.put({ id: itemId, kind: { $case: "message", value } });
  parent.session.turn.children.push({ callId, id, sharing: false });
}

/** A child has its parent's permissions, and stops when its call is over. */
export function followParent(child: SessionEdit, parent: SessionEdit, tx: Transaction): void {
  const { session } = child;
  const permissionsOf = ({ permissions, allow, deny }: Settings): Partial<Settings> => ({ permissions, allow, deny });
  const inherited = permissionsOf(parent.session.options.settings);
  if (JSON.stringify(inherited) !== JSON.stringify(permissionsOf(session.options.settings))) {
    session.options.settings = { ...session.options.settings, ...inherited };
    child.effects.updated = child.effects.controlChanged = true;
  }
  const wanted = parent.session.turn.children.some(({ id }) => id === session.id);
  const active = session.turn.open || hasItem(child, "message");
  if (!wanted && active && !hasItem(child, "stop")) child.put({ id: tx.newId(), kind: { $case: "stop", value: {} } });
}

function outcomeOf({ meta }: SessionState, records: readonly Event[]): Pick<ToolResult, "status" | "output"> {
  const done = records.findLast((record) => record.type === "done");
  const answer =
    done?.output ??
    records.findLast(
      (record): record is EventOf<"assistant_message"> => record.type === "assistant_message" && record.text !== "",
    )?.text ??
    "";
  const error = records.findLast((record) => record.type === "error")?.message;
  if (done?.reason === "completed") return { status: "success", output: answer };
  const lead = `The ${meta.attemptOf ? "attempt" : "subagent"} ended early (${done?.reason}).`;
  return { status: "error", output: [lead, error, answer].filter(Boolean).join("\n\n") };
}

/** Copies the child's pending calls to its parent, and puts the child's answer in the parent's inbox. */
export function reportToParent(child: SessionEdit, parent: SessionEdit, readTurn: TurnReader, nowMs: number): void {
  const { session } = child;
  const entry = parent.session.turn.children.find(({ id }) => id === session.id);
  if (!entry) return;
  entry.sharing = session.options.workspace.kind === "shared" && session.assignment.holder !== null;

  const shown = parent.session.turn.pending.filter(({ sessionId }) => sessionId === session.id);
  if (JSON.stringify(shown) !== JSON.stringify(session.turn.pending)) {
    parent.session.turn.pending = [
      ...parent.session.turn.pending.filter((call) => !shown.includes(call)),
      ...session.turn.pending,
    ];
    parent.effects.updated = true;
  }

  if (session.turn.lastDone && !parent.items.has(`result-${entry.callId}`)) {
    const winningVerdict = takeIfWinner(child, parent, nowMs);
    report(parent, entry.callId, { ...outcomeOf(session, readTurn(child)), usage: session.log.usage, winningVerdict });
    parent.session.log.usage = addUsage(parent.session.log.usage, session.log.usage);
  }
}
