import type { Client } from "@baton/client";
import { limits, type PastCall, type PastReply, type PastTurn, packBySize } from "@baton/protocol";
import type { Entry } from "./conversation.ts";

// The agent keeps the whole conversation. The log's copy is for reading and for a hand-over, so its long parts are cut.
const maxOutputChars = 4000;
const maxTextChars = 200_000;
/** With this, the longest turn fits in one request. */
const maxRepliesPerTurn = 2000;

function cut(text: string, maxChars: number): string {
  const kept = text.length > maxChars ? `${text.slice(0, maxChars / 2)}\n[…]\n${text.slice(-maxChars / 2)}` : text;
  return Buffer.from(kept).toString();
}

function inputJson(input: Record<string, unknown>): string {
  const field = (value: unknown): unknown => {
    const text = typeof value === "string" ? value : JSON.stringify(value);
    return typeof value === "string" || text.length > 500 ? cut(text, maxOutputChars) : value;
  };
  return JSON.stringify(Object.fromEntries(Object.entries(input).map(([name, value]) => [name, field(value ?? null)])));
}

export function turnsOf(entries: readonly Entry[]): PastTurn[] {
  const turns: PastTurn[] = [];
  const calls = new Map<string, PastCall>();
  /** The reply that the next entry belongs to, until a result ends it. */
  let reply: PastReply | undefined;
  for (const entry of entries) {
    if (entry.kind === "prompt") {
      turns.push({ prompt: cut(entry.text, maxTextChars), atMs: entry.atMs, replies: [] });
      reply = undefined;
    } else if (entry.kind === "result") {
      const call = calls.get(entry.id);
      if (!call) continue;
      Object.assign(call, { output: cut(entry.output, maxOutputChars), failed: entry.failed });
      reply = undefined;
    } else if (entry.kind === "call" || entry.text.trim()) {
      if (!reply || (entry.kind !== "call" && reply.calls.length > 0)) {
        reply = { text: "", thinking: "", calls: [] };
        turns.at(-1)?.replies.push(reply);
      }
      if (entry.kind === "call") {
        const call = { name: entry.name, input: inputJson(entry.input), failed: false };
        calls.set(entry.id, call);
        reply.calls.push(call);
      } else {
        const limit = entry.kind === "text" ? maxTextChars : maxOutputChars;
        reply[entry.kind] = cut([reply[entry.kind], entry.text].filter(Boolean).join("\n\n"), limit);
      }
    }
  }
  return turns.map((turn) => ({ ...turn, replies: turn.replies.slice(-maxRepliesPerTurn) }));
}

/** Returns the `seq` of the last record. */
export async function importTurns(client: Client, sessionId: string, all: readonly PastTurn[]): Promise<number> {
  let afterTurn = 0;
  let head = 0;
  for (const turns of packBySize(all, (turn) => JSON.stringify(turn).length, limits.pageBytes)) {
    ({ head, turn: afterTurn } = await client.api.sessions.import({ sessionId, afterTurn, turns }));
  }
  return head;
}
