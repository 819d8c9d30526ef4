import { BatonError, encode, SnapshotAnswer, SnapshotWanted, subjects } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import pTimeout from "p-timeout";
import { issueTicket } from "../auth/tickets.ts";
import { wasDeleted } from "../session/create.ts";
import { randomId } from "../store/identity.ts";
import { readNodes } from "../store/nodes.ts";
import { readDeleted } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import type { Wire } from "./wire.ts";

export interface SnapshotParts {
  store: Store;
  wire: Wire;
  clock: Clock;
}

/** Long enough for a laptop to upload a long session. */
const answerTimeoutMs = 20_000;

export function snapshotClaim(nodeId: string, sessionId: string): string {
  return `restore ${nodeId} ${sessionId}`;
}

async function ask(
  { wire, store, clock }: SnapshotParts,
  nodeId: string,
  sessionId: string,
): Promise<SnapshotAnswer | undefined> {
  const replyTo = subjects.answer(nodeId, randomId());
  const ticket = issueTicket(store.identity, snapshotClaim(nodeId, sessionId), clock.now());
  let unsubscribe = (): void => {};
  const answer = new Promise<SnapshotAnswer>((resolve) => {
    unsubscribe = wire.subscribe(replyTo, ({ data }) => resolve(SnapshotAnswer.decode(data)));
  });
  wire.publish(subjects.snapshotWanted(nodeId), encode(SnapshotWanted, { sessionId, ticket }), replyTo);
  return pTimeout(answer, { milliseconds: answerTimeoutMs, message: false }).finally(unsubscribe);
}

/** Asks the local nodes that are online for a session that the registry lacks. Throws if its snapshot is damaged. */
export async function restoreFromSnapshot(parts: SnapshotParts, sessionId: string): Promise<void> {
  const { sql } = parts.store;
  if ((await readDeleted(sql, [sessionId])).length > 0) throw wasDeleted(sessionId);
  const laptops = (await readNodes(sql)).filter(
    ({ profile, standing }) => profile.kind === "local" && standing === "live",
  );
  const answers = await Promise.all(laptops.map(({ id }) => ask(parts, id, sessionId)));
  const problem = answers.find((answer) => answer?.problem)?.problem;
  if (problem && !answers.some((answer) => answer?.restored)) throw new BatonError("conflict", problem);
}
