import type { Clock, Random } from "@baton/runtime";
import type { NodeTools } from "@baton/tools";
import type { Logger } from "pino";
import type { Agents } from "../agents/agents.ts";
import type { Link } from "../link/link.ts";
import type { Repositories } from "../repository/repositories.ts";
import type { Snapshots } from "../snapshots/snapshots.ts";
import type { Forwards } from "../streams/forwards.ts";
import type { Shells } from "../streams/shells.ts";
import type { NodeFiles } from "../workspace/session-files.ts";
import type { HistoryCache } from "./history-cache.ts";

/** All that runners need from their node. They reach no clock, disk or network except through it. */
export interface RunnerContext {
  name: string;
  boot: number;
  clock: Clock;
  random: Random;
  log: Logger;
  link: Link;
  agents: Agents;
  tools: Pick<
    NodeTools,
    "open" | "hasBackground" | "takeBackgroundEnds" | "backgroundOf" | "endBackground" | "portsOf" | "purge"
  >;
  shells: Shells;
  forwards: Forwards;
  files: NodeFiles;
  repositories: Repositories;
  histories: HistoryCache;
  /** Only on a node of kind `local`. */
  snapshots?: Snapshots;
  /** Aborted when the executor stops. */
  closing: AbortSignal;
  /** The lease has lapsed. */
  isCutOff(): boolean;
  /** Resolves once the lease is known to be good. */
  confirmLease(signal: AbortSignal): Promise<void>;
}
