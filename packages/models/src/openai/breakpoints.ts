import type { ChatCompletionContentPart } from "openai/resources/chat/completions";
import type { Repairs } from "../repairs.ts";
import type { Target } from "../target.ts";
import { decode, type Encoded, encode, partsOf } from "./turns.ts";

/** Claude caches only up to a part that is marked, also behind OpenRouter and other gateways. */
export function needsBreakpoints({ id }: Target, repairs: Repairs): boolean {
  return /claude|^~?anthropic\//i.test(id) && !repairs.includes("no_cache_control");
}

/** OpenRouter takes the mark only on text. */
export function markedParts(content: string | ChatCompletionContentPart[]): ChatCompletionContentPart[] {
  const parts = partsOf(content);
  const last = parts.findLastIndex(({ type }) => type === "text");
  return parts.map((part, index) => (index === last ? { ...part, cache_control: { type: "ephemeral" } } : part));
}

/** The cache looks back only 20 blocks from a breakpoint, so the end of the previous request gets one too. */
export function withBreakpoints(messages: readonly Encoded[]): Encoded[] {
  const previousEnd = messages.findLastIndex(({ role }) => role === "assistant") - 1;
  return messages.map((message, index) => {
    if (message.role === "assistant" || (index !== previousEnd && index !== messages.length - 1)) return message;
    const param = decode(message);
    return encode({ ...param, content: markedParts(param.content) });
  });
}
