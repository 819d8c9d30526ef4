import { existsSync } from "node:fs";
import { join } from "node:path";
import { fetchedNode } from "@baton/executor/known-agents";
import { projectRoot } from "../support/baton.ts";

export const agentNames = ["claude", "codex", "opencode", "gemini"] as const;
export type AgentName = (typeof agentNames)[number];

/** The home that the agents are installed in once. Each node's home links to its programs. */
export const installHome = join(projectRoot, ".cache/agents");

export const acpx = {
  package: "acpx@0.19.1",
  dir: join(installHome, "acpx"),
  script: join(installHome, "acpx/node_modules/acpx/dist/cli.js"),
};

/** Node 22 or later. */
export const recentNode = () => (existsSync(fetchedNode(installHome)) ? fetchedNode(installHome) : process.execPath);
