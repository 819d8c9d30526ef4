import type { Audience } from "../gen/baton/v1/sessions.ts";

/** Whether anyone has seen a record. It is `unknown` until a watcher that was sent it answers, or is found dead. */
export function sightOf(
  { watchedIds, seen, unconfirmed }: Audience,
  sessionId: string,
  seq: number,
): "seen" | "unseen" | "unknown" {
  if ((seen[sessionId] ?? 0) >= seq) return "seen";
  return watchedIds.includes(sessionId) || (unconfirmed[sessionId] ?? 0) >= seq ? "unknown" : "unseen";
}
