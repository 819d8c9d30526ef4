import { childIdOf } from "@baton/agent";
import type { Client } from "@baton/client";
import type { Session } from "@baton/protocol";
import { eventually } from "../support/eventually.ts";
import type { Stall } from "./evidence.ts";

/** A free slot and the end of a drain take as long as the other users make them take. */
const isQueued = ({ state, waitingReason }: Session) => state === "waiting" && /full|draining/.test(waitingReason);

/** Who has to write the next record for a session to go on: itself or a subagent, or none if it waits for people. */
async function awaited(client: Client, session: Session): Promise<Session | undefined> {
  if (session.state === "idle" || session.state === "needs_input" || isQueued(session)) return undefined;
  if (session.currentCall?.kind !== "subagent") return session;
  const child = await client.api.sessions.get({ sessionId: childIdOf(session.id, session.currentCall.callId) });
  return child.state === "idle" ? session : awaited(client, child);
}

/** What should change soon in a cluster that is well, each under a name that it keeps until it does. */
async function due(client: Client) {
  const { api } = client;
  const [{ nodes }, { sessions }] = await Promise.all([api.nodes.list(), api.sessions.list({ limit: 1000 })]);
  const busy = await Promise.all(sessions.map((session) => awaited(client, session)));
  return new Map<string, object>([
    ...nodes.filter(({ state }) => state === "offline").map((node) => [`${node.name} stayed offline`, node] as const),
    ...busy.flatMap((session) => (session ? [[`${session.id} stayed at #${session.head}`, session] as const] : [])),
  ]);
}

/**
 * Call this when no fault is in effect. It resolves once every node is back, and every session that had work to do has
 * logged something. Whatever takes longer than `withinMs` is a stall, and `describe` adds what it sees at that moment.
 */
export async function findStalls(client: Client, withinMs: number, describe: () => Promise<object>): Promise<Stall[]> {
  const startMs = Date.now();
  const lastSeen = new Map<string, { forMs: number; view: object }>();
  let left: string[] | undefined;
  let scene: Promise<object> | undefined;
  const timer = setTimeout(() => {
    scene = describe();
  }, withinMs);
  const hasCaughtUp = async () => {
    const askedAfterMs = Date.now() - startMs;
    if (!left) lastSeen.set("the API gave no answer", { forMs: askedAfterMs, view: {} });
    const now = await due(client);
    if (!left) lastSeen.set("the API gave no answer", { forMs: Date.now() - startMs, view: {} });
    left = (left ?? [...now.keys()]).filter((what) => now.has(what));
    for (const what of left) lastSeen.set(what, { forMs: askedAfterMs, view: now.get(what) ?? {} });
    return left.length === 0;
  };
  await eventually(hasCaughtUp, 60_000).catch(() => {});
  clearTimeout(timer);
  const stalls = [...lastSeen].filter(([, { forMs }]) => forMs > withinMs);
  return Promise.all(stalls.map(async ([what, seen]) => ({ what, startMs, ...seen, scene: await scene })));
}
