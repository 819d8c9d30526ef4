import { BatonError, hasCode } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { issueTicket } from "../auth/tickets.ts";
import { wasDeleted } from "../session/create.ts";
import { readNodes } from "../store/nodes.ts";
import { readDeleted } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import type { Link } from "./link.ts";

export interface SnapshotParts {
  store: Store;
  link: Link;
  clock: Clock;
}

/** Long enough for a laptop to upload a long session. */
const answerTimeoutMs = 20_000;

export function snapshotClaim(nodeId: string, sessionId: string): string {
  return `restore ${nodeId} ${sessionId}`;
}

/** Asks the user's local nodes that are online for a session that the registry lacks. Throws if its snapshot is damaged. */
export async function restoreFromSnapshot(
  { store, link, clock }: SnapshotParts,
  sessionId: string,
  userId: string,
): Promise<void> {
  const { sql } = store;
  if ((await readDeleted(sql, [sessionId])).length > 0) throw wasDeleted(sessionId);
  const laptops = (await readNodes(sql)).filter(
    ({ profile, standing, owner }) => owner === userId && profile.kind === "local" && standing === "live",
  );
  const answers = await Promise.allSettled(
    laptops.map(({ id }) => {
      const ticket = issueTicket(store.identity, snapshotClaim(id, sessionId), clock.now());
      return link.call(id, "offerSnapshot", { sessionId, ticket }, answerTimeoutMs);
    }),
  );
  if (answers.some((answer) => answer.status === "fulfilled" && answer.value.restored)) return;
  for (const answer of answers) {
    if (answer.status === "rejected" && !hasCode(answer.reason, "unavailable"))
      throw new BatonError("conflict", answer.reason.message);
  }
}
