import { type ClusterStatus, limits, type Node, type Session } from "@baton/protocol";
import delay from "delay";
import { createContext, use } from "react";
import { create } from "zustand";
import { client, explain } from "./client.ts";
import { forgetUser, readJson, store } from "./storage.ts";

const storageKey = "baton.cluster";
const noNodes: Node[] = [];

export const useCluster = create<{ status?: ClusterStatus }>(() => ({}));

export const useNodes = (): Node[] => useCluster(({ status }) => status?.nodes ?? noNodes);

/** The most that this user may do with a session. The coordinator decides; this only hides what it would refuse. */
export type Right = "own" | "write" | "read";

export function rightTo({ owner, shares }: Session, status: ClusterStatus | undefined): Right {
  if (!status || status.role === "viewer") return "read";
  if (owner === status.user) return "own";
  return shares.some(({ user, write }) => write && (user === status.user || user === "*")) ? "write" : "read";
}

export const useRightTo = (session: Session): Right => useCluster(({ status }) => rightTo(session, status));

/** The right to the session whose page this is. */
export const SessionRight = createContext<Right>("own");

/** False for a viewer, and on a session's page for whoever lacks that right to it. */
export function useCanAct(needed: Exclude<Right, "read"> = "write"): boolean {
  const right = use(SessionRight);
  const acts = useCluster(({ status }) => status !== undefined && status.role !== "viewer");
  return acts && (right === "own" || right === needed);
}

/** Those that would run a session of this user's that named them. */
export function useUsableNodes(): Node[] {
  const user = useCluster(({ status }) => status?.user);
  return useNodes().filter(({ personal, shared, owner }) => !personal || shared || owner === user);
}

let onSignedIn: (() => void) | undefined;

/** Resolves once the coordinator has confirmed that what this browser has stored is the signed-in user's. */
export const whenSignedIn = new Promise<void>((resolve) => {
  onSignedIn = resolve;
});

export async function refreshCluster(): Promise<void> {
  const known = useCluster.getState().status ?? readJson<ClusterStatus>(storageKey);
  try {
    const status = await client.api.cluster.status({}, { signal: AbortSignal.timeout(limits.webSendTimeoutMs) });
    if (known && known.user !== status.user) return await forgetUser();
    if (onSignedIn) store(storageKey, JSON.stringify(status));
    useCluster.setState({ status });
    onSignedIn?.();
    onSignedIn = undefined;
  } catch (error) {
    // The list's stream is what reports a lost connection. A page that opens without one goes by the last status.
    explain(error);
    if (!useCluster.getState().status) useCluster.setState({ status: known });
  }
}

/** Nodes have no stream of their own. */
export async function followCluster(): Promise<never> {
  document.addEventListener("visibilitychange", refreshCluster);
  for (;;) {
    if (!document.hidden || !useCluster.getState().status) await refreshCluster();
    await delay(limits.webPollMs);
  }
}
