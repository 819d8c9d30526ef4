import { readFileSync } from "node:fs";
import { BatonError, messageOf, type RunRequest } from "@baton/protocol";
import { decodeText } from "@baton/protocol/text";
import type { PromptFlags } from "../../session-flags.ts";

export type PromptOptions = Pick<RunRequest, "timeoutMs" | "outputSchema" | "attempts" | "detach">;

function readSchema(path: string): string {
  try {
    return JSON.stringify(JSON.parse(decodeText(readFileSync(path))));
  } catch (error) {
    throw new BatonError("invalid", `The schema ${path} can't be read: ${messageOf(error)}`);
  }
}

/** The part of a `RunRequest` that these flags give. */
export function promptOptions({
  timeout,
  outputSchema,
  attempts,
  agents = [""],
  models = [""],
}: PromptFlags): PromptOptions {
  const choices = models.flatMap((model) => agents.map((agent) => [agent, model].filter(Boolean).join(":")));
  return {
    timeoutMs: timeout,
    outputSchema: outputSchema === undefined ? undefined : readSchema(outputSchema),
    attempts: attempts ? { count: attempts, agents: choices.filter(Boolean) } : undefined,
  };
}
