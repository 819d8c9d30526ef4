import { childIdOf } from "@baton/agent";
import type { Client } from "@baton/client";
import type { Session } from "@baton/protocol";
import { eventually } from "../support/eventually.ts";
import type { Stall } from "./evidence.ts";

/** A free slot and the end of a drain take as long as the other users make them take. */
const isQueued = ({ state, waitingReason }: Session) => state === "waiting" && /full|draining/.test(waitingReason);

/** The session that has to write the next record for this one to go on: itself or a subagent, or none if a person must act. */
async function awaited(client: Client, session: Session): Promise<Session | undefined> {
  if (session.state === "idle" || session.state === "needs_input" || isQueued(session)) return undefined;
  if (session.currentCall?.kind !== "subagent") return session;
  const child = await client.api.sessions.get({ sessionId: childIdOf(session.id, session.currentCall.callId) });
  return child.state === "idle" ? session : awaited(client, child);
}

/** What should change soon in a cluster that is well, each under a name that it keeps until it does. */
async function overdue(client: Client) {
  const [{ nodes }, { sessions }] = await Promise.all([
    client.api.nodes.list(),
    client.api.sessions.list({ limit: 1000 }),
  ]);
  const busy = await Promise.all(sessions.map((session) => awaited(client, session)));
  return new Map<string, object>([
    ...nodes.filter(({ state }) => state === "offline").map((node) => [`${node.name} stayed offline`, node] as const),
    ...busy.flatMap((session) => (session ? [[`${session.id} stayed at #${session.head}`, session] as const] : [])),
  ]);
}

/**
 * Call this when no fault is in effect. It resolves once every node is back, and every session that had work to do has
 * logged something. Whatever takes longer than `withinMs` is a stall, and `describe` adds what it can see at that moment.
 */
export async function findStalls(client: Client, withinMs: number, describe: () => Promise<object>): Promise<Stall[]> {
  const startMs = Date.now();
  let left: Map<string, object> | undefined;
  const caughtUp = eventually(async () => {
    const now = await overdue(client);
    left = new Map([...now].filter(([what]) => left?.has(what) ?? true));
    return left.size === 0;
  }, 60_000).catch(() => {});
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<"late">((resolve) => {
    timer = setTimeout(resolve, withinMs, "late");
  });
  const isLate = (await Promise.race([caughtUp, late])) === "late";
  clearTimeout(timer);
  if (!isLate) return [];
  const stalled = Object.fromEntries(left ?? [["the API gave no answer", {}]]);
  const scene = await describe();
  await caughtUp;
  return [{ startMs, forMs: Date.now() - startMs, stalled, scene }];
}
