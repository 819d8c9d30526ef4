import { createHash, randomInt } from "node:crypto";

/** Nine letters or digits: the strictest form that any provider asks for. Servers' own ids repeat, or are missing. */
export function newCallId(): string {
  return randomInt(36 ** 8, 36 ** 9).toString(36);
}

/** A subagent's id follows from its call, so recovery finds the same child again. */
export function childIdOf(sessionId: string, callId: string): string {
  return createHash("sha256").update(`subagent ${sessionId} ${callId}`).digest("hex").slice(0, 20);
}
