// An attempt runs as a subagent, so that it is locked, stopped and reported together with its parent. When its turn
// ends it becomes a session in its own right.

import {
  type Attempts,
  type EventOf,
  limits,
  parseChoice,
  type Say,
  Settings,
  UserMessage,
  type Verdict,
} from "@baton/protocol";
import { traceparentOfCall } from "@baton/telemetry";
import { checkWhole, invalid } from "../checks.ts";
import { blankSession, mergeSettings, titleFrom } from "../create.ts";
import type { SessionEdit } from "../edit.ts";
import { changeFiles } from "../files.ts";
import type { NodeState } from "../fleet.ts";
import { projectOf } from "../rules.ts";
import { hasItem, type SessionState } from "../state.ts";
import { addSession, type Transaction } from "../transaction.ts";
import { release } from "./assign.ts";
import { agentMisfit, reachesModel } from "./place.ts";

function settingsWith({ options }: SessionState, choice: string | undefined, { config }: Transaction): Settings {
  return mergeSettings(options.settings, Settings.create(parseChoice(choice ?? "")), config);
}

/** Undefined where one plain turn does the same. */
export function checkAttempts(
  session: SessionState,
  { attempts, text, outputSchema = "" }: Say,
  tx: Transaction,
): Attempts | undefined {
  if (!attempts || (attempts.count <= 1 && attempts.agents.length === 0)) return undefined;
  const { count, agents } = attempts;
  const { settings, workspace } = session.options;
  checkWhole("The number of attempts", count, limits.tasks.maxAttempts);
  if (agents.length > count) throw invalid(`${agents.length} agents and models need at least as many attempts.`);
  if (workspace.kind === "fixed")
    throw invalid(
      "Each attempt works in a copy, and a fixed directory is never copied unasked. Pass --portable, --send DIR or --repo URL.",
    );
  if (!settings.check && (settings.pullRequest || outputSchema))
    throw invalid(
      "Without --check no attempt wins, so there is no one answer or pull request. Add a check, or choose an attempt afterwards.",
    );
  if (count * Buffer.byteLength(text + outputSchema) > limits.tasks.maxAttemptsBytes)
    throw invalid(`The prompt is too long for ${count} attempts. Send most of it as a file.`);
  for (const choice of new Set(agents)) {
    const needs = { ...session, options: { ...session.options, settings: settingsWith(session, choice, tx) } };
    const canRun = (node: NodeState): boolean =>
      !agentMisfit(node, needs.options.settings) && reachesModel(node, needs, tx.fleet);
    if (tx.fleet.nodes.length > 0 && !tx.fleet.nodes.some(canRun))
      throw invalid(`No node can run ${choice}. \`baton agent list\` and \`baton model list\` show what there is.`);
  }
  return attempts;
}

/** Starts the attempt that a `subagent_started` record names, on a copy of its parent's files. */
export function startAttempt(parent: SessionEdit, record: EventOf<"subagent_started">, tx: Transaction): void {
  const { id: from, access, options, meta, turn, log, files } = parent.session;
  const { callId, childId: id, attempt = UserMessage.create() } = record;
  const left = options.settings.maxCostUsd - (log.usage.costUsd ?? 0);
  const maxCostUsd = options.settings.maxCostUsd && Math.max(left / (attempt.attempts?.count || 1), Number.MIN_VALUE);
  const chosen = {
    ...options,
    settings: { ...settingsWith(parent.session, record.agent, tx), maxCostUsd, pullRequest: undefined },
    placement: { ...options.placement, preferNode: "" },
    workspace: { kind: "scratch", node: "", dir: "", repo: options.workspace.repo },
  } as const;
  log.attempts = [...(log.attempts ?? []), { sessionId: id, won: false }];
  const title = `${titleFrom(attempt.text)} (attempt ${log.attempts.length})`;
  const session = blankSession(id, access, chosen, tx.nowMs, {
    title,
    folder: meta.folder,
    attemptOf: from,
    project: projectOf(parent.session),
  });
  const child = addSession(tx, { ...session, parentId: from });
  changeFiles(child, { kind: "copy", tree: "current", from, withAttachments: true });
  changeFiles(child, { kind: "copy", tree: "start", from, source: "start" });
  // It may run where its parent does, also on a machine that takes sessions only by name.
  child.session.location.namedNode = parent.session.location.node;
  child.session.files.treeVersion = Math.min(files.treeVersion, 1);

  const itemId = tx.newId();
  const { text, attachments, outputSchema, background } = attempt;
  const unattended = turn.open?.unattended;
  const traceparent = turn.open && traceparentOfCall(turn.open, callId);
  const value = UserMessage.create({
    text,
    attachments,
    outputSchema,
    background,
    itemId,
    unattended,
    traceparent,
    acceptedAtMs: tx.nowMs,
  });
  child.put({ id: itemId, kind: { $case: "message", value } });
  turn.children.push({ callId, id, sharing: false });
  parent.effects.updated = true;
}

/**
 * If this attempt is the first to pass, gives its parent its files and its agent, and returns its verdict. The parent's
 * holder has the old files, so the session is placed again.
 */
export function takeIfWinner({ session: child }: SessionEdit, parent: SessionEdit, nowMs: number): Verdict | undefined {
  const { options, log, files, location, assignment } = parent.session;
  const entry = log.attempts?.find(({ sessionId }) => sessionId === child.id);
  const { lastDone, verdict } = child.turn;
  const isUsable = lastDone === "completed" && verdict?.passed && !child.files.checkpointProblem;
  if (!entry || !isUsable || log.attempts?.some(({ won }) => won) || hasItem(parent, "stop")) return undefined;
  entry.won = true;
  release(parent);
  parent.raiseEpoch([], nowMs);
  // The user's own directory stays as it is, until a pull.
  if (files.site === "home") changeFiles(parent, { kind: "copy", tree: "base" });
  changeFiles(parent, { kind: "copy", tree: "current", from: child.id });
  Object.assign(files, { site: "owned", treeVersion: files.treeVersion + 1, hasBackground: false });
  location.movedEpoch ??= location.arrivalEpoch;
  location.arrivalEpoch = assignment.epoch;
  const { agent, model } = child.options.settings;
  options.settings = { ...options.settings, agent, model };
  return verdict;
}

export function releaseIfOver({ session, effects }: SessionEdit, parent: SessionEdit, nowMs: number): void {
  if (!session.meta.attemptOf || !session.turn.lastDone) return;
  const entry = parent.session.log.attempts?.find(({ sessionId }) => sessionId === session.id);
  if (entry) entry.durationMs = nowMs - session.meta.createdAtMs;
  session.parentId = null;
  effects.updated = parent.effects.updated = true;
}
