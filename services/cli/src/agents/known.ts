import { batonHome } from "@baton/config/home";
import { type KnownAgent, knownAgents } from "@baton/executor/known-agents";
import { BatonError } from "@baton/protocol";

export const thisMachine = { home: batonHome(), env: process.env };

export function knownAgent(name: string): KnownAgent {
  const found = knownAgents.find((agent) => agent.name === name);
  if (found) return found;
  const names = knownAgents.map((agent) => agent.name).join(", ");
  throw new BatonError("invalid", `This works for ${names}, and "${name}" is none of them.`);
}
