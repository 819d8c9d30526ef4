import type { Config } from "@baton/config";
import type { NodeTools } from "@baton/tools";
import type { Logger } from "pino";
import type { Appends } from "../link/appends.ts";
import type { Link } from "../link/link.ts";
import type { LivePublisher } from "../link/live.ts";
import type { RelayRoad } from "../link/relay.ts";
import type { Memories } from "../runner/memory.ts";
import type { Snapshots } from "../snapshots/snapshots.ts";
import type { Workspaces } from "../workspace/workspaces.ts";

/** What all sessions on one node share. */
export interface Node {
  name: string;
  home: string;
  boot: number;
  config: Config;
  log: Logger;
  link: Link;
  relay: RelayRoad;
  appends: Appends;
  live: LivePublisher;
  tools: NodeTools;
  memories: Memories;
  workspaces: Workspaces;
  /** Only on a node of kind `local`. */
  snapshots?: Snapshots;
  /** Aborted when the executor stops. */
  closing: AbortSignal;
  /** The lease has lapsed. */
  isCutOff(): boolean;
  /** Resolves once the lease is known to be good. */
  confirmLease(signal: AbortSignal): Promise<void>;
}
