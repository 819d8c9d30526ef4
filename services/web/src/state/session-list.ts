import { limits, type Session } from "@baton/protocol";
import delay from "delay";
import { create } from "zustand";
import { client, explain } from "./client.ts";
import { refreshCluster } from "./cluster.ts";
import { coalesce } from "./coalesce.ts";

const reconnectMs = 1000;
const redrawMs = 100;

interface SessionList {
  /** The most recently active first. */
  sessions: Session[];
  loaded: boolean;
  connected: boolean;
}

export const useSessionList = create<SessionList>(() => ({ sessions: [], loaded: false, connected: true }));

const known = new Map<string, Session>();

function publish(): void {
  const sessions = [...known.values()].sort((a, b) => b.updatedAtMs - a.updatedAtMs);
  useSessionList.setState({ sessions, loaded: true });
}

const publishSoon = coalesce(publish, redrawMs);

/**
 * Reads every session, since folders exist only as a field of sessions. `changed` holds those that the stream has
 * updated meanwhile.
 */
async function reload(changed: ReadonlySet<string>, signal: AbortSignal): Promise<void> {
  const gone = new Set(known.keys());
  let cursor = "";
  do {
    const page = await client.api.sessions.list({ cursor, limit: cursor ? limits.maxListPage : 0 }, { signal });
    for (const session of page.sessions) {
      gone.delete(session.id);
      if (!changed.has(session.id)) known.set(session.id, session);
    }
    cursor = page.nextCursor;
    if (!cursor) for (const id of gone) if (!changed.has(id)) known.delete(id);
    publish();
  } while (cursor);
}

async function followOnce(connection: AbortController): Promise<void> {
  const { signal } = connection;
  const changed = new Set<string>();
  let loading: Promise<void> | undefined;
  for await (const { sessions, deletedIds } of client.api.sessions.watchList({}, { signal })) {
    if (!loading) useSessionList.setState({ connected: true });
    loading ??= reload(changed, signal).catch((error) => connection.abort(error));
    for (const session of sessions) known.set(session.id, session);
    for (const id of deletedIds) known.delete(id);
    for (const id of [...sessions.map((session) => session.id), ...deletedIds]) changed.add(id);
    if (changed.size > 0) publishSoon();
  }
}

export async function followSessionList(): Promise<never> {
  for (;;) {
    const connection = new AbortController();
    await followOnce(connection).catch(explain);
    connection.abort();
    useSessionList.setState({ connected: false });
    await delay(reconnectMs);
    // A refused WebSocket doesn't say why. A plain call does, if the browser was signed out.
    await refreshCluster();
  }
}
