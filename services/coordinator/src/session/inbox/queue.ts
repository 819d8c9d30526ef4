import { BatonError, InboxItem, limits, type QueueEdit, type QueueMove, type QueueTarget } from "@baton/protocol";
import { audit } from "../audit.ts";
import { checkMessage, invalid } from "../checks.ts";
import { titleFrom } from "../create.ts";
import type { SessionEdit } from "../edit.ts";
import { type InboxMessage, queueOf, steersOf } from "../state.ts";

function outOfRange(position: number, size: number): BatonError {
  if (size === 0) return invalid("The queue is empty.");
  const range = size === 1 ? "1 prompt, at position 1" : `${size} prompts, at positions 1 to ${size}`;
  return invalid(`There is no position ${position}: the queue holds ${range}.`);
}

function find(edit: SessionEdit, { itemId = "", position = 0 }: Partial<QueueTarget> = {}): InboxMessage {
  const queue = queueOf(edit);
  const found = itemId ? queue.find(({ id }) => id === itemId) : queue[position - 1];
  if (found) return found;
  if (!itemId) throw outOfRange(position, queue.length);
  throw new BatonError("conflict", "That prompt has left the queue: a turn took it, or it was removed.");
}

/** Throws unless the inbox has room for `text`, in a new item or in place of `replaced`. */
export function checkRoom(edit: SessionEdit, text: string, replaced?: InboxMessage): void {
  const others = [...queueOf(edit), ...steersOf(edit)].filter(({ id }) => id !== replaced?.id);
  const bytes = others.reduce((sum, { message }) => sum + Buffer.byteLength(message.text), Buffer.byteLength(text));
  if (others.length < limits.maxQueueItems && bytes <= limits.maxInboxBytes) return;
  const size = `${limits.maxQueueItems} prompts or ${limits.maxInboxBytes >> 20} MiB`;
  throw new BatonError("conflict", `The queue is full (${size}), so this was not added. /queue rm N makes room.`);
}

export function listQueue(edit: SessionEdit): string {
  const queue = queueOf(edit);
  if (queue.length === 0) return "The queue is empty.";
  const lines = queue.map(({ message }, index) => `${index + 1}. ${message.text.slice(0, 200).replace(/\s+/g, " ")}`);
  if (queue.some(({ held }) => held)) lines.push("The queue is held. /queue resume runs it.");
  return lines.join("\n");
}

export function editQueued(edit: SessionEdit, { target, text }: QueueEdit, sender: string): string {
  const prompt = find(edit, target);
  checkMessage(text, prompt.message.attachments);
  checkRoom(edit, text, prompt);
  edit.put(InboxItem.create({ id: prompt.id, kind: { $case: "message", value: { ...prompt.message, text, sender } } }));
  audit(edit, sender, "session.run", "edited a waiting prompt");
  return `Changed to: ${titleFrom(text)}`;
}

export function removeQueued(edit: SessionEdit, target: Partial<QueueTarget>): string {
  const { id, message } = find(edit, target);
  edit.removeWhere((item) => item.id === id);
  return `Removed: ${titleFrom(message.text)}`;
}

export function moveQueued(edit: SessionEdit, { target, to }: QueueMove): string {
  const { id, message } = find(edit, target);
  const order = queueOf(edit).map((prompt) => prompt.id);
  if (to < 1 || to > order.length) throw outOfRange(to, order.length);
  order.splice(to - 1, 0, ...order.splice(order.indexOf(id), 1));
  const places = new Map(order.map((promptId, index) => [promptId, index]));
  edit.session.inbox.sort((a, b) => (places.get(a.id) ?? -1) - (places.get(b.id) ?? -1));
  edit.effects.updated = true;
  return `Moved to position ${to}: ${titleFrom(message.text)}`;
}

export function clearQueue(edit: SessionEdit): string {
  const ids = new Set(queueOf(edit).map(({ id }) => id));
  edit.removeWhere(({ id }) => ids.has(id));
  return ids.size === 0 ? "The queue is empty." : `Removed ${ids.size} ${ids.size === 1 ? "prompt" : "prompts"}.`;
}

export function resumeQueue(edit: SessionEdit): string {
  if (!edit.session.inbox.some(({ held }) => held)) return "The queue is not held.";
  for (const entry of edit.session.inbox) entry.held = false;
  edit.effects.updated = true;
  return "The queue runs again.";
}
