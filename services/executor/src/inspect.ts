// What a node would find if it started now.
import type { Config } from "@baton/config";
import type { ClusterFacts, NodeProfile } from "@baton/protocol";
import { probeSandbox } from "@baton/tools";
import { Catalog } from "./agents/catalog.ts";
import { callByHttp } from "./link/calls.ts";
import { CoordinatorHttp } from "./link/http.ts";
import type { NodeIdentity } from "./node/enrolment.ts";

export type MachineFacts = Pick<NodeProfile, "agents" | "hasSandbox">;

export async function inspectMachine(home: string, config: Config): Promise<MachineFacts> {
  const catalog = new Catalog(config, { home, env: process.env });
  const [agents, hasSandbox] = await Promise.all([catalog.offers(), probeSandbox()]);
  return { agents, hasSandbox };
}

/** It starts no boot, so a node that runs in this home is not disturbed. */
export function askCluster(url: string, identity: NodeIdentity): Promise<ClusterFacts> {
  const http = new CoordinatorHttp([url], identity);
  return callByHttp(http, "describe", {}, 8000).finally(() => http.close());
}
