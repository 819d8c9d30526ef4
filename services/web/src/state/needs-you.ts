import type { ClusterStatus, Session } from "@baton/protocol";
import { useMemo } from "react";
import { rightTo, useCluster } from "./cluster.ts";
import { useSessionList } from "./session-list.ts";

function needsUser(session: Session, status: ClusterStatus | undefined): boolean {
  return session.state === "needs_input" && rightTo(session, status) !== "read";
}

/** The sessions that wait for an approval or an answer that this user may give. */
export function useNeedsYou(): Session[] {
  const sessions = useSessionList((list) => list.sessions);
  const status = useCluster((cluster) => cluster.status);
  return useMemo(() => sessions.filter((session) => needsUser(session, status)), [sessions, status]);
}
