import type {
  ContentBlock,
  MessageDeltaUsage,
  RawContentBlockDelta,
  RawMessageStreamEvent,
  RedactedThinkingBlockParam,
  ThinkingBlockParam,
} from "@anthropic-ai/sdk/resources/messages";
import { declined, streamFailure } from "../failure.ts";
import type { PartialCall, ReplyBuilder } from "../reply-builder.ts";
import type { StreamReader } from "../wire.ts";

/** A thinking block and its place in the reply, where it must stand again when it goes back. */
export interface PlacedThinking {
  block: ThinkingBlockParam | RedactedThinkingBlockParam;
  charsBefore: number;
  callsBefore: number;
}

export class AnthropicReader implements StreamReader {
  readonly #builder: ReplyBuilder;
  readonly #thinking: PlacedThinking[] = [];
  readonly #thinkingAt = new Map<number, ThinkingBlockParam>();
  readonly #callAt = new Map<number, PartialCall>();

  constructor(builder: ReplyBuilder) {
    this.#builder = builder;
  }

  read(data: string): boolean {
    const event: RawMessageStreamEvent | { type: "error" } = JSON.parse(data);
    const builder = this.#builder;
    switch (event.type) {
      case "content_block_delta":
        this.#extend(event.index, event.delta);
        break;
      case "content_block_start":
        this.#start(event.index, event.content_block);
        break;
      case "message_start":
        this.#count(event.message.usage);
        break;
      case "message_delta": {
        const reason = event.delta.stop_reason;
        if (reason === "refusal") throw declined(event.delta.stop_details?.explanation);
        builder.finishReason = reason ?? builder.finishReason;
        builder.cutOff ||= reason === "max_tokens" || reason === "model_context_window_exceeded";
        this.#count(event.usage);
        break;
      }
      case "message_stop":
        builder.finishReason ||= "end_turn";
        return true;
      case "error":
        throw streamFailure(event, data);
    }
    return false;
  }

  opaque(): PlacedThinking[] | undefined {
    const signed = this.#thinking.filter(({ block }) => block.type === "redacted_thinking" || block.signature);
    return signed.length > 0 ? signed : undefined;
  }

  #start(index: number, block: ContentBlock): void {
    const builder = this.#builder;
    const place = { charsBefore: builder.text.length, callsBefore: builder.calls.length };
    if (block.type === "text") {
      builder.addText(block.text ?? "");
    } else if (block.type === "tool_use") {
      // Anthropic opens with `{}` and streams the input. Some gateways send it whole.
      const value = Object.keys(block.input ?? {}).length > 0 ? block.input : undefined;
      const call = { name: block.name, json: "", value };
      this.#callAt.set(index, call);
      builder.addCall(call);
    } else if (block.type === "thinking") {
      const thinking = { type: block.type, thinking: block.thinking ?? "", signature: block.signature ?? "" };
      this.#thinkingAt.set(index, thinking);
      this.#thinking.push({ block: thinking, ...place });
      builder.addThinking(thinking.thinking);
    } else if (block.type === "redacted_thinking") {
      this.#thinking.push({ block: { type: block.type, data: block.data }, ...place });
      builder.size += block.data.length;
    }
  }

  #extend(index: number, delta: RawContentBlockDelta): void {
    const call = this.#callAt.get(index);
    const thinking = this.#thinkingAt.get(index);
    if (delta.type === "text_delta") {
      this.#builder.addText(delta.text);
    } else if (delta.type === "input_json_delta" && call) {
      this.#builder.addArguments(call, delta.partial_json);
    } else if (delta.type === "thinking_delta" && thinking) {
      thinking.thinking += delta.thinking;
      this.#builder.addThinking(delta.thinking);
    } else if (delta.type === "signature_delta" && thinking) {
      thinking.signature = delta.signature;
    }
  }

  /** Counts are cumulative, and a later event may leave some out. `input_tokens` excludes the cached ones. */
  #count(usage: Partial<MessageDeltaUsage> | undefined): void {
    if (!usage) return;
    const known = this.#builder.tokens ?? { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };
    const fresh = usage.input_tokens ?? known.inputTokens - known.cacheReadTokens - known.cacheWriteTokens;
    const cacheReadTokens = usage.cache_read_input_tokens ?? known.cacheReadTokens;
    const cacheWriteTokens = usage.cache_creation_input_tokens ?? known.cacheWriteTokens;
    this.#builder.tokens = {
      inputTokens: fresh + cacheReadTokens + cacheWriteTokens,
      outputTokens: usage.output_tokens ?? known.outputTokens,
      cacheReadTokens,
      cacheWriteTokens,
    };
  }
}
