import type { Say, Stop, UserMessage_Kind } from "@baton/protocol";
import { randomId } from "../../auth/identity.ts";
import { checkMessage } from "../checks.ts";
import { titleFrom } from "../create.ts";
import type { Draft } from "../draft.ts";
import { holdQueue, nextPrompt } from "../placement/turns.ts";
import { hasItem, queueOf } from "../state.ts";
import { checkRoom, removeQueued } from "./queue.ts";

export interface Arrival {
  nowMs: number;
  traceparent: string;
  /** It runs even while the queue is held. */
  skipsHold?: boolean;
}

/** What a message becomes, given what the session is doing. */
function kindOf(draft: Draft, { mode }: Say): UserMessage_Kind {
  const busy = (draft.session.openTurn || nextPrompt(draft)) && !hasItem(draft, "stop");
  const chosen = mode ?? draft.session.busyMode;
  return !busy || chosen === "queue" ? "prompt" : chosen;
}

export function say(
  draft: Draft,
  request: Say,
  { nowMs, traceparent, skipsHold }: Arrival,
): { message: string; itemId: string } {
  const { session } = draft;
  const { text, attachments, unattended } = request;
  checkMessage(text, attachments);
  checkRoom(draft, text);
  const kind = kindOf(draft, request);
  const held = request.mode === "queue" && !skipsHold && session.inbox.some((entry) => entry.held);
  const runsNow = !held && !session.openTurn && !nextPrompt(draft);
  // A stop that is still here was meant for an errand, and would otherwise end this prompt's turn.
  if (runsNow) draft.removeWhere((item) => item.kind?.$case === "stop");
  const itemId = randomId();
  const value = { text, attachments, kind, itemId, unattended, traceparent, acceptedAtMs: nowMs };
  draft.put({ id: itemId, kind: { $case: "message", value } }, held);
  draft.attachedHashes.push(...attachments.flatMap(({ chunks }) => chunks));
  session.title ||= titleFrom(text.trim() || (attachments[0]?.name ?? ""));
  session.updatedAtMs = nowMs;

  if (kind === "steer") return { itemId, message: "Steering: the agent reads this after its current tool calls." };
  if (kind === "interrupt") return { itemId, message: "Interrupting: the agent reads this now." };
  if (runsNow) return { itemId, message: "Sent." };
  const note = held ? " The queue is held: /queue resume runs it." : "";
  return { itemId, message: `Queued at position ${queueOf(draft).length}.${note}` };
}

export function stop(draft: Draft, { turn, itemId }: Stop): string {
  const { session } = draft;
  const { openTurn } = session;
  const next = openTurn ? undefined : nextPrompt(draft);
  if (itemId && itemId !== (openTurn?.itemId ?? next?.id)) {
    return draft.items.has(itemId) ? removeQueued(draft, { itemId }) : "That turn has already ended.";
  }
  if (turn !== 0 && turn !== (openTurn ? session.turn : session.turn + 1)) return "That turn has already ended.";
  if (session.state === "idle" && !next) return "Nothing is running.";
  if (hasItem(draft, "stop")) return "Stopping.";

  holdQueue(draft);
  // A prompt that is waiting for a node is the turn to end.
  for (const entry of session.inbox) entry.held &&= entry.id !== next?.id;
  draft.put({ id: randomId(), kind: { $case: "stop", value: {} } });
  const held = session.inbox.filter((entry) => entry.held).length;
  return held === 0 ? "Stopping." : `Stopping. The queue is held with ${held} waiting: /queue resume runs it.`;
}
