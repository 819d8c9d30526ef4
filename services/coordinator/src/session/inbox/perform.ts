import { type Action, BatonError, type Receipt } from "@baton/protocol";
import type { Input } from "@baton/transcript";
import { ownedBy, type Right, requireRight } from "../access.ts";
import { checkpoint } from "../checkpoints.ts";
import { invalid } from "../checks.ts";
import { blankSession } from "../create.ts";
import type { SessionEdit } from "../edit.ts";
import { nodeById } from "../fleet.ts";
import { move } from "../placement/move.ts";
import { hasItem } from "../state.ts";
import { checkRepository } from "../task.ts";
import { addSession, type Transaction } from "../transaction.ts";
import { answer } from "./answers.ts";
import { type Arrival, say, stop } from "./messages.ts";
import { askForPullRequest } from "./pull-request.ts";
import { clearQueue, editQueued, listQueue, moveQueued, removeQueued, resumeQueue } from "./queue.ts";
import { forgetRule, show, update } from "./settings.ts";

function askHolder(edit: SessionEdit, errand: "compact" | "snapshot", tx: Transaction): string {
  const { session } = edit;
  if (session.log.head === 0) throw new BatonError("conflict", "The session has no messages yet.");
  if (errand === "snapshot" && nodeById(tx.fleet, session.location.nodeId)?.profile.kind !== "local") {
    const message = `Only local nodes keep snapshots, and this session is on ${session.location.node}. \`baton session export\` writes the same file.`;
    throw new BatonError("conflict", message);
  }
  if (!hasItem(edit, errand)) edit.put({ id: tx.newId(), kind: { $case: errand, value: {} } });
  return errand === "compact" ? "Compacting." : `Saving a snapshot on ${session.location.node}.`;
}

function startSibling({ session }: SessionEdit, tx: Transaction, { actor }: Arrival): Partial<Receipt> {
  const { options } = session;
  const { platform, origin, startedBy, folder } = session.meta;
  const { kind, dir, repo } = options.workspace;
  const workspace = { ...options.workspace, dir: kind === "scratch" ? "" : dir, repo: repo && checkRepository(repo) };
  const sibling = blankSession(tx.newId(), ownedBy(actor), { ...options, workspace }, tx.nowMs, {
    platform,
    origin,
    startedBy,
    folder,
  });
  addSession(tx, sibling);
  return { sessionId: sibling.id, after: 0, message: `Started session ${sibling.id}.` };
}

function act(edit: SessionEdit, { kind }: Action, tx: Transaction, arrival: Arrival): string | Partial<Receipt> {
  const hasOwnFiles = edit.session.options.workspace.kind !== "shared";
  const suitsSubagent =
    kind?.$case === "stop" || kind?.$case === "answer" || (kind?.$case === "checkpoint" && hasOwnFiles);
  if (edit.session.parentId !== null && !suitsSubagent) {
    throw new BatonError("conflict", `This is a subagent. Talk to its parent, ${edit.session.parentId}.`);
  }
  switch (kind?.$case) {
    case "say":
      return say(edit, kind.value, tx, arrival);
    case "stop":
      return stop(edit, kind.value, tx);
    case "answer":
      return answer(edit, kind.value, tx, arrival.actor.userId);
    case "queueList":
      return listQueue(edit);
    case "queueEdit":
      return editQueued(edit, kind.value, arrival.actor.userId);
    case "queueRemove":
      return removeQueued(edit, kind.value);
    case "queueMove":
      return moveQueued(edit, kind.value);
    case "queueClear":
      return clearQueue(edit);
    case "queueResume":
      return resumeQueue(edit);
    case "update":
      return update(edit, kind.value, tx);
    case "forgetRule":
      return forgetRule(edit, kind.value, tx);
    case "move":
      return move(edit, kind.value, tx);
    case "compact":
    case "snapshot":
      return askHolder(edit, kind.$case, tx);
    case "checkpoint":
      return checkpoint(edit, tx);
    case "pullRequest":
      return askForPullRequest(edit, kind.value, tx);
    case "newSession":
      return startSibling(edit, tx, arrival);
    case "rewind":
    case "fork":
      throw new Error("These read the log first, so they go through `History`.");
    case "processes":
      throw new Error("The session's node answers this, outside any transaction.");
    case undefined:
      throw invalid("The request names no action.");
  }
}

/** What someone other than the owner may do. A new action is the owner's alone until it is listed here. */
const sharedActions: Partial<Record<NonNullable<Action["kind"]>["$case"], Right>> = {
  stop: "stop",
  queueList: "read",
  say: "write",
  answer: "write",
  queueEdit: "write",
  queueRemove: "write",
  queueMove: "write",
  queueClear: "write",
  queueResume: "write",
  compact: "write",
  checkpoint: "write",
};

export function rightFor(input: Input): Right {
  if (!("action" in input)) return "read";
  const { kind } = input.action;
  // An `always` would reach the owner's other sessions.
  return (kind && !mayChangeRules(input) && sharedActions[kind.$case]) || "own";
}

/** Does what a user typed or called. */
export function perform(edit: SessionEdit, input: Input, tx: Transaction, arrival: Arrival): Receipt {
  requireRight(arrival.actor, rightFor(input), edit.session);
  const receipt = { sessionId: edit.session.id, itemId: "", message: "", after: edit.session.log.head };
  const outcome =
    "reply" in input
      ? input.reply
      : "show" in input
        ? show(edit, input.show, tx)
        : act(edit, input.action, tx, arrival);
  return typeof outcome === "string" ? { ...receipt, message: outcome } : { ...receipt, ...outcome };
}

/** Whether `input` may change the rules approved `always`. Its transaction must then have every held session. */
export function mayChangeRules(input: Input): boolean {
  const kind = "action" in input ? input.action.kind : undefined;
  return kind?.$case === "forgetRule" || (kind?.$case === "answer" && kind.value.decision === "always");
}
