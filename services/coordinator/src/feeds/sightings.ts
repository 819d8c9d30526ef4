import type { Socket } from "node:net";
import { type Audience, limits } from "@baton/protocol";
import { LRUCache } from "lru-cache";

export type Connection = Pick<Socket, "bytesRead" | "readableEnded" | "destroyed" | "errored">;

interface Sighting {
  seen: number;
  /** What each connection was sent, and how much had come from it by then. */
  unconfirmed: Map<Connection, { seq: number; bytesRead: number }>;
}

const wasClosedByPeer = ({ readableEnded, errored }: Connection): boolean =>
  readableEnded || (errored as NodeJS.ErrnoException | null)?.code === "ECONNRESET";

function settle(sighting: Sighting): Sighting {
  for (const [connection, { seq, bytesRead }] of sighting.unconfirmed) {
    const hasAnswered = connection.bytesRead > bytesRead || wasClosedByPeer(connection);
    if (hasAnswered) sighting.seen = Math.max(sighting.seen, seq);
    if (hasAnswered || connection.destroyed) sighting.unconfirmed.delete(connection);
  }
  return sighting;
}

/**
 * How far watchers have seen each session. Writing to a closed laptop succeeds, so what was sent counts as seen only
 * once something comes back on that connection. Pings make a live one answer, and end a dead one, within a minute.
 */
export class Sightings {
  readonly #bySession = new LRUCache<string, Sighting>({ max: limits.rememberedWatches });

  /** With no `connection`, as for server-sent events, which have no pings, it counts as seen at once. */
  noteSent(sessionId: string, seq: number, connection: Connection | undefined): void {
    const sighting = settle(this.#bySession.get(sessionId) ?? { seen: 0, unconfirmed: new Map() });
    this.#bySession.set(sessionId, sighting);
    if (connection) sighting.unconfirmed.set(connection, { seq, bytesRead: connection.bytesRead });
    else sighting.seen = Math.max(sighting.seen, seq);
  }

  of(sessionIds: readonly string[]): Pick<Audience, "seen" | "unconfirmed"> {
    const audience: Pick<Audience, "seen" | "unconfirmed"> = { seen: {}, unconfirmed: {} };
    for (const id of sessionIds) {
      const sighting = this.#bySession.peek(id);
      if (!sighting) continue;
      const { seen, unconfirmed } = settle(sighting);
      audience.seen[id] = seen;
      for (const { seq } of unconfirmed.values())
        audience.unconfirmed[id] = Math.max(audience.unconfirmed[id] ?? 0, seq);
    }
    return audience;
  }
}
