import type { AgentSpec } from "../spec.ts";

/** The agents that need no config. */
export const knownAgents: readonly AgentSpec[] = [];
