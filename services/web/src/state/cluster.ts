import { type ClusterStatus, limits, type Node } from "@baton/protocol";
import delay from "delay";
import { create } from "zustand";
import { client, explain } from "./client.ts";
import { forgetUser, readJson, store } from "./storage.ts";

const storageKey = "baton.cluster";
const noNodes: Node[] = [];

export const useCluster = create<{ status?: ClusterStatus }>(() => ({}));

export const useNodes = (): Node[] => useCluster(({ status }) => status?.nodes ?? noNodes);

/** False for a viewer, who is shown no control that would be refused. */
export const useCanAct = (): boolean => useCluster(({ status }) => status?.role === "operator");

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
