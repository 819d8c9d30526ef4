import { createHash } from "node:crypto";
import type { Random } from "@baton/runtime";

/** Nine letters or digits: the strictest form that any provider asks for. Servers' own ids repeat, or are missing. */
export function newCallId(random: Random): string {
  return (36 ** 8 + Math.floor(random.fraction() * 35 * 36 ** 8)).toString(36);
}

/** A subagent's id follows from its call, so recovery finds the same child again. */
export function childIdOf(sessionId: string, callId: string): string {
  return createHash("sha256").update(`subagent ${sessionId} ${callId}`).digest("hex").slice(0, 20);
}
