import {
  addUsage,
  BatonError,
  type Event,
  type EventOf,
  Placement,
  ToolResult,
  type Usage,
  UserMessage,
} from "@baton/protocol";
import { randomId } from "../../auth/identity.ts";
import { blankSession, resolvePlacement, titleFrom } from "../create.ts";
import type { Draft } from "../draft.ts";
import { addSession, type Scene, type TurnReader } from "../scene.ts";
import { hasItem } from "../state.ts";
import { onlyNodeWithFiles } from "./place.ts";

function report(parent: Draft, callId: string, status: ToolResult["status"], output: string, usage?: Usage): void {
  const value = ToolResult.create({ callId, status, output, usage });
  parent.put({ id: `result-${callId}`, kind: { $case: "subagentResult", value } });
}

/** Starts the child that a `subagent_started` record names. */
export function spawn(parent: Draft, record: EventOf<"subagent_started">, scene: Scene): void {
  const { callId, childId: id, prompt } = record;
  const { settings, busyMode, openTurn, treeVersion, workspace, usage } = parent.session;
  let placement: Placement;
  try {
    placement = resolvePlacement(record.placement ?? Placement.create(), scene.fleet.nodes);
  } catch (error) {
    if (!(error instanceof BatonError)) throw error;
    const names = scene.fleet.nodes.map(({ name }) => name).join(", ");
    report(parent, callId, "error", `There is no such node, or the labels are malformed. The nodes are: ${names}.`);
    return;
  }
  const anywhere = !placement.node && Object.keys(placement.labels).length === 0;
  const shares = anywhere || placement.node === parent.session.node;
  const left = settings.maxCostUsd && Math.max(settings.maxCostUsd - (usage.costUsd ?? 0), Number.MIN_VALUE);
  const chosen = {
    settings: { ...settings, maxCostUsd: left },
    busyMode,
    placement: shares ? Placement.create() : placement,
    workspace: { kind: shares ? "shared" : "scratch", node: "", dir: "" },
  } as const;
  const child = addSession(scene, {
    ...blankSession(id, chosen, scene.nowMs),
    parentId: parent.session.id,
    title: titleFrom(prompt),
  });
  if (!shares && treeVersion > 0 && workspace.kind !== "fixed" && !onlyNodeWithFiles(parent.session)) {
    for (const tree of ["current", "start"]) child.treeCopies.push({ from: parent.session.id, tree });
    child.session.treeVersion = 1;
  }
  const itemId = randomId();
  const { unattended, traceparent } = openTurn ?? {};
  const value = UserMessage.create({ text: prompt, itemId, unattended, traceparent, acceptedAtMs: scene.nowMs });
  child.put({ id: itemId, kind: { $case: "message", value } });
  parent.session.children.push({ callId, id, sharing: false });
}

/** A child has its parent's permissions, and stops when its call is over. */
export function followParent(child: Draft, parent: Draft): void {
  const { session } = child;
  const { permissions, allow } = parent.session.settings;
  if (permissions !== session.settings.permissions || allow.join("\n") !== session.settings.allow.join("\n")) {
    session.settings = { ...session.settings, permissions, allow };
    child.updated = child.controlChanged = true;
  }
  const wanted = parent.session.children.some(({ id }) => id === session.id);
  const active = session.openTurn || session.inbox.length > 0;
  if (!wanted && active && !hasItem(child, "stop")) child.put({ id: randomId(), kind: { $case: "stop", value: {} } });
}

function outcomeOf(records: readonly Event[]): [ToolResult["status"], string] {
  const answer = records.findLast((record) => record.type === "assistant_message")?.text ?? "";
  const error = records.findLast((record) => record.type === "error")?.message;
  const reason = records.findLast((record) => record.type === "done")?.reason;
  if (reason === "completed") return ["success", answer];
  return ["error", [`The subagent ended early (${reason}).`, error, answer].filter(Boolean).join("\n\n")];
}

/** Shows in the parent what the child waits for, and hands it the child's answer. */
export async function reportToParent(child: Draft, parent: Draft, readTurn: TurnReader): Promise<void> {
  const { session } = child;
  const entry = parent.session.children.find(({ id }) => id === session.id);
  if (!entry) return;
  entry.sharing = session.workspace.kind === "shared" && session.holder !== null;

  const shown = parent.session.pending.filter(({ sessionId }) => sessionId === session.id);
  if (JSON.stringify(shown) !== JSON.stringify(session.pending)) {
    parent.session.pending = [...parent.session.pending.filter((call) => !shown.includes(call)), ...session.pending];
    parent.updated = true;
  }

  if (session.lastDone && !parent.items.has(`result-${entry.callId}`)) {
    report(parent, entry.callId, ...outcomeOf(await readTurn(child)), session.usage);
    parent.session.usage = addUsage(parent.session.usage, session.usage);
  }
}
