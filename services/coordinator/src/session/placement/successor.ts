import type { SessionEdit } from "../edit.ts";
import type { Fleet } from "../fleet.ts";
import { holderOf, type SessionState } from "../state.ts";
import { successorsOf } from "./place.ts";

/**
 * Picks the node that would take a running session if its holder died, so that it can fetch the files ahead. Only a
 * server is asked to: a person's computer gets no files of a session that it doesn't run.
 */
export function nameSuccessor({ session }: SessionEdit, fleet: Fleet): string | undefined {
  const [node] = successorsOf(session, fleet).nodes;
  const { location } = session;
  location.successorId = node?.profile.kind === "server" ? node.id : undefined;
  // It now has files to remove when the session is deleted or grows old.
  if (location.successorId && !location.visited.includes(location.successorId))
    location.visited.push(location.successorId);
  return location.successorId;
}

/** The successor may read the session's files while the session runs. */
export function isSuccessor(session: SessionState | undefined, nodeId: string): boolean {
  return session?.location.successorId === nodeId && Boolean(holderOf(session));
}
