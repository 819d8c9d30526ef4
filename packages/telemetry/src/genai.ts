// Every name of OpenTelemetry's GenAI conventions (v1.41) that Baton uses. They are still changing upstream.
import { type EventOf, limits, splitModelName, type Usage } from "@baton/protocol";
import type { Attributes } from "@opentelemetry/api";

export interface Named {
  name: string;
  attributes: Attributes;
}

const doubling = (first: number): number[] => Array.from({ length: 14 }, (_, step) => first * 2 ** step);

/** With the buckets that the conventions advise. */
export const histograms = {
  duration: { name: "gen_ai.client.operation.duration", unit: "s", buckets: doubling(0.01) },
  firstChunk: { name: "gen_ai.client.operation.time_to_first_chunk", unit: "s", buckets: doubling(0.01) },
  tokens: { name: "gen_ai.client.token.usage", unit: "{token}", buckets: doubling(1).map((value) => value ** 2) },
};

export const errorType = "error.type";
export const conversation = (sessionId: string): Attributes => ({ "gen_ai.conversation.id": sessionId });
export const agent = (name: string | undefined): Attributes => (name ? { "gen_ai.agent.name": name } : {});
export const tokenType = (type: "input" | "output"): Attributes => ({ "gen_ai.token.type": type });

export function invokeAgent(agent: string): Named {
  return {
    name: `invoke_agent ${agent}`,
    attributes: { "gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent },
  };
}

/** `name` is PROVIDER/MODEL. */
export function chat(name: string): Named {
  const { provider, id: model } = splitModelName(name);
  return {
    name: `chat ${model}`.trim(),
    attributes: { "gen_ai.operation.name": "chat", "gen_ai.provider.name": provider, "gen_ai.request.model": model },
  };
}

export function executeTool(tool: string, callId: string): Named {
  return {
    name: `execute_tool ${tool}`,
    attributes: { "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.id": callId },
  };
}

export function usage(spent: Usage | undefined): Attributes {
  return {
    "gen_ai.usage.input_tokens": spent?.inputTokens,
    "gen_ai.usage.output_tokens": spent?.outputTokens,
    "gen_ai.usage.cache_read.input_tokens": spent?.cacheReadTokens,
    // The name in v1.41, and the one that has replaced it since. Backends know one or the other.
    "gen_ai.usage.cache_creation.input_tokens": spent?.cacheWriteTokens,
    "gen_ai.usage.cache_write.input_tokens": spent?.cacheWriteTokens,
  };
}

export function response({ finishReason, firstTokenMs }: EventOf<"assistant_message">): Attributes {
  return {
    "gen_ai.response.finish_reasons": [finishReason],
    "gen_ai.response.time_to_first_chunk": firstTokenMs > 0 ? firstTokenMs / 1000 : undefined,
  };
}

const cut = (text: string): string => text.slice(0, limits.spanContentChars);
const partsOf = (text: string): object[] => [{ type: "text", content: cut(text) }];

/** What users, models and tools wrote. */
export const content = {
  prompts: (texts: string[]): Attributes => ({
    "gen_ai.input.messages": JSON.stringify(texts.map((text) => ({ role: "user", parts: partsOf(text) }))),
  }),
  reply: ({ text, finishReason }: EventOf<"assistant_message">): Attributes => ({
    "gen_ai.output.messages": JSON.stringify([
      { role: "assistant", parts: partsOf(text), finish_reason: finishReason },
    ]),
  }),
  call: (input: object | undefined, output: string | undefined): Attributes => ({
    "gen_ai.tool.call.arguments": cut(JSON.stringify(input ?? {})),
    "gen_ai.tool.call.result": output && cut(output),
  }),
};
