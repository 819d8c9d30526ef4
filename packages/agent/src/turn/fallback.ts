import { type AgentChoice, choicesOf, describeAgent, type EventBody, type ModelError } from "@baton/protocol";
import type { Host } from "./host.ts";

type Turn = Pick<Host, "conversation" | "inbox">;

/** Failures that another agent or provider may not share. A wrong key or a refused request is for the user to fix. */
const causes: readonly ModelError["code"][] = [
  "model_unavailable",
  "model_out_of_credit",
  "model_usage_limit",
  "agent_failed",
  "agent_auth",
];

function remaining({ conversation, inbox }: Turn): AgentChoice[] {
  const choices = choicesOf(inbox.settings);
  if (conversation.failed.length === 0) return choices;
  return choices.filter((choice) => !conversation.failed.includes(describeAgent(choice)));
}

/** Who answers now. The log says who has failed, so a new holder makes the same choice. Each turn starts afresh. */
export function choiceOf(turn: Turn): AgentChoice {
  const { agent, model } = turn.inbox.settings;
  return remaining(turn)[0] ?? { agent, model };
}

/** The record that passes the turn on after `choice` has failed, if anyone is left to take it. */
export function fallBack(turn: Turn, choice: AgentChoice, error: ModelError): EventBody | undefined {
  const failed = describeAgent(choice);
  const next = remaining(turn).find((other) => describeAgent(other) !== failed);
  if (!next || !causes.includes(error.code)) return undefined;
  const message = `${error.message}\nThe turn goes on with ${describeAgent(next)}.`;
  return { type: "notice", code: "fallback", message, failed };
}
