import type { Config } from "@baton/config";
import type { RelayRoad } from "../link/relay.ts";
import type { RunnerContext } from "../runner/context.ts";
import type { Workspaces } from "../workspace/workspaces.ts";

/** What all sessions on one node share. */
export interface Node extends RunnerContext {
  home: string;
  config: Config;
  relay: RelayRoad;
  workspaces: Workspaces;
}
