import type { AgentDriver } from "@baton/agent";
import type { Control } from "@baton/protocol";
import { builtinAgent } from "./builtin/driver.ts";
import { type ModelAccess, modelFor } from "./builtin/models.ts";

/** The agents that a node can run. */
export interface Agents {
  /** Throws a `ModelError` if the session's model can't be reached from this node. */
  driverFor(control: Control): AgentDriver;
}

export function nodeAgents(access: ModelAccess): Agents {
  return { driverFor: (control) => builtinAgent(modelFor(control, access)) };
}
