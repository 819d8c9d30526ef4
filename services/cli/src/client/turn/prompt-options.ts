import { readFileSync } from "node:fs";
import { BatonError, messageOf, type RunRequest } from "@baton/protocol";
import { decodeText } from "@baton/protocol/text";
import type { PromptFlags } from "../../session-flags.ts";

export type PromptOptions = Pick<RunRequest, "timeoutMs" | "outputSchema" | "attempts">;

function readSchema(path: string): string {
  try {
    return JSON.stringify(JSON.parse(decodeText(readFileSync(path))));
  } catch (error) {
    throw new BatonError("invalid", `The schema ${path} can't be read: ${messageOf(error)}`);
  }
}

/** The part of a `RunRequest` that these flags give. */
export function promptOptions({ timeout, outputSchema, attempts, attemptWith = [] }: PromptFlags): PromptOptions {
  const count = attempts ?? attemptWith.length;
  return {
    timeoutMs: timeout,
    outputSchema: outputSchema === undefined ? undefined : readSchema(outputSchema),
    attempts: count > 0 ? { count, agents: attemptWith } : undefined,
  };
}
