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

/** Who answers: an agent, and the model that Baton gives it. */
export interface AgentChoice {
  agent: string;
  model: string;
}

export function usesOwnLogin({ agent, model }: AgentChoice): boolean {
  return isOutsideAgent(agent) && !model;
}

export function describeAgent({ agent, model }: AgentChoice): string {
  return `${agent || builtinAgentName}${model && ` with ${model}`}`;
}

/** Reads an entry of `Attempts.agents`. What it leaves out is empty. */
export function parseChoice(text: string): AgentChoice {
  const [, agent = "", model = ""] = /^(?:([^:/]+)(?::|$))?(.*)$/s.exec(text) ?? [];
  return { agent, model };
}

/** The session's agent, then its fallbacks. */
export function choicesOf({ agent, model, fallback }: AgentChoice & { fallback: readonly string[] }): AgentChoice[] {
  const others = fallback.map((name) =>
    name.includes("/") ? { agent: builtinAgentName, model: name } : { agent: name, model: "" },
  );
  return [{ agent, model }, ...others];
}
