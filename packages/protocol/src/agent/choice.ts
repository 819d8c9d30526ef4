export const builtinAgentName = "baton";

/** A name is also that of a directory. */
export const agentNamePattern = /^[a-z0-9][a-z0-9_-]{0,63}$/;

/** An empty name, as in a session from before agents could be chosen, means the built-in agent. */
export function isOutsideAgent(name: string | undefined): name is string {
  return !!name && name !== builtinAgentName;
}

/** A fallback names an agent, or a PROVIDER/MODEL for the built-in agent. */
export function isFallback(text: string): boolean {
  return agentNamePattern.test(text) || /^[\w.-]+\/\S+$/.test(text);
}
