import type { ClusterStatus, Session } from "@baton/protocol";
import { useMemo } from "react";
import { useCluster } from "./cluster.ts";
import { useSessionList } from "./session-list.ts";

function needsUser({ state, owner, shares }: Session, status: ClusterStatus | undefined): boolean {
  if (state !== "needs_input" || !status || status.role === "viewer") return false;
  return owner === status.user || shares.some(({ user, write }) => write && (user === status.user || user === "*"));
}

/** The sessions that wait for an approval or an answer that this user may give. */
export function useNeedsYou(): Session[] {
  const sessions = useSessionList((list) => list.sessions);
  const status = useCluster((cluster) => cluster.status);
  return useMemo(() => sessions.filter((session) => needsUser(session, status)), [sessions, status]);
}
