import type { AgentDriver } from "@baton/agent";
import type { Model } from "@baton/protocol";
import { tryCompact } from "./compaction.ts";
import { reply } from "./reply.ts";

/** Baton's own agent. Each step is one reply of the model, whose calls it leaves for the turn's loop to run. */
export function builtinAgent(model: Model): AgentDriver {
  return {
    advance: (host) => reply(host, model),
    compact: (host) => tryCompact(host, model, "asked"),
  };
}
