import type { Say, Stop, UserMessage, UserMessage_Kind } from "@baton/protocol";
import { type Actor, requireRight } from "../access.ts";
import { audit } from "../audit.ts";
import { checkMessage, checkWhole, invalid } from "../checks.ts";
import { type Starter, titleFrom } from "../create.ts";
import type { SessionEdit } from "../edit.ts";
import { checkAttempts } from "../placement/attempts.ts";
import { hasItem, queueOf } from "../state.ts";
import type { Transaction } from "../transaction.ts";
import { holdQueue, nextPrompt } from "../turns.ts";
import { checkRoom, removeQueued } from "./queue.ts";

export interface Arrival {
  /** Who sent it. */
  actor: Actor;
  traceparent: string;
  /** It runs even while the queue is held. */
  skipsHold?: boolean;
  /** The schedule or trigger that sent it, which becomes a new session's origin. */
  starter?: Starter;
}

/** Whether a message becomes a prompt, a steer or an interrupt. */
function kindOf(edit: SessionEdit, { mode }: Say): UserMessage_Kind {
  const busy = (edit.session.turn.open || nextPrompt(edit)) && !hasItem(edit, "stop");
  const chosen = mode ?? edit.session.options.busyMode;
  return !busy || chosen === "queue" ? "prompt" : chosen;
}

/** What a prompt asks of its turn. A steer has no turn of its own. */
function termsOf(
  edit: SessionEdit,
  request: Say,
  kind: UserMessage_Kind,
  tx: Transaction,
): Pick<UserMessage, "deadlineMs" | "outputSchema" | "attempts"> {
  const { timeoutMs, outputSchema, attempts } = request;
  if (kind !== "prompt" && (timeoutMs || outputSchema || attempts))
    throw invalid('A timeout, a schema or attempts need a turn of their own. Send the message with the mode "queue".');
  checkWhole("A timeout in milliseconds", timeoutMs ?? 0);
  return {
    deadlineMs: timeoutMs ? tx.nowMs + timeoutMs : undefined,
    outputSchema,
    attempts: checkAttempts(edit.session, request, tx),
  };
}

export function say(
  edit: SessionEdit,
  request: Say,
  tx: Transaction,
  { actor, traceparent, skipsHold }: Arrival,
): { message: string; itemId: string } {
  const { nowMs } = tx;
  const { session } = edit;
  const { text, attachments, unattended } = request;
  checkMessage(text, attachments);
  checkRoom(edit, text);
  const kind = kindOf(edit, request);
  const held = request.mode === "queue" && !skipsHold && session.inbox.some((entry) => entry.held);
  const runsNow = !held && !session.turn.open && !nextPrompt(edit);
  // A stop that is still here was meant for an errand, and would otherwise end this prompt's turn.
  if (runsNow) edit.removeWhere((item) => item.kind?.$case === "stop");
  const itemId = tx.newId();
  if (request.attempts) requireRight(actor, "own", session);
  const value = {
    text,
    attachments,
    kind,
    itemId,
    unattended,
    traceparent,
    acceptedAtMs: nowMs,
    sender: actor.userId,
    ...termsOf(edit, request, kind, tx),
  };
  edit.put({ id: itemId, kind: { $case: "message", value } }, held);
  session.meta.title ||= titleFrom(text.trim() || (attachments[0]?.name ?? ""));
  session.meta.updatedAtMs = nowMs;
  audit(edit, actor.userId, "session.run", `${kind} at ${session.options.settings.permissions}`);

  if (kind === "steer") return { itemId, message: "Steering: the agent reads this after its current tool calls." };
  if (kind === "interrupt") return { itemId, message: "Interrupting: the agent reads this now." };
  if (runsNow) return { itemId, message: "Sent." };
  const note = held ? " The queue is held: /queue resume runs it." : "";
  return { itemId, message: `Queued at position ${queueOf(edit).length}.${note}` };
}

export function stop(edit: SessionEdit, { turn, itemId }: Stop, tx: Transaction): string {
  const { session } = edit;
  const openTurn = session.turn.open;
  const next = openTurn ? undefined : nextPrompt(edit);
  if (itemId && itemId !== (openTurn?.itemId ?? next?.id)) {
    return edit.items.has(itemId) ? removeQueued(edit, { itemId }) : "That turn has already ended.";
  }
  if (turn !== 0 && turn !== (openTurn ? session.turn.number : session.turn.number + 1))
    return "That turn has already ended.";
  if (session.status.state === "idle" && !next) return "Nothing is running.";
  if (hasItem(edit, "stop")) return "Stopping.";

  holdQueue(edit);
  // If the next prompt still waits for a node, the stop ends its turn, so that prompt is not held.
  for (const entry of session.inbox) entry.held &&= entry.id !== next?.id;
  edit.put({ id: tx.newId(), kind: { $case: "stop", value: {} } });
  const held = session.inbox.filter((entry) => entry.held).length;
  return held === 0 ? "Stopping." : `Stopping. The queue is held with ${held} waiting: /queue resume runs it.`;
}
