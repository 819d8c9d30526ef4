import type { ClusterStatus, Node } from "@baton/protocol";
import delay from "delay";
import { create } from "zustand";
import { client, explain } from "./client.ts";

const pollMs = 3000;
const noNodes: Node[] = [];

export const useCluster = create<{ status?: ClusterStatus }>(() => ({}));

export const useNodes = (): Node[] => useCluster(({ status }) => status?.nodes ?? noNodes);

/** False for a viewer, who is shown no control that would be refused. */
export const useCanAct = (): boolean => useCluster(({ status }) => status?.role === "operator");

export async function refreshCluster(): Promise<void> {
  // The list's stream is what reports a lost connection.
  await client.api.cluster.status().then((status) => useCluster.setState({ status }), explain);
}

/** Nodes have no stream of their own. */
export async function followCluster(): Promise<never> {
  document.addEventListener("visibilitychange", refreshCluster);
  for (;;) {
    if (!document.hidden || !useCluster.getState().status) await refreshCluster();
    await delay(pollMs);
  }
}
