import type { CompletionUsage } from "openai/resources/completions";
import { declined, streamFailure } from "../failure.ts";
import { parseJson } from "../json.ts";
import type { PartialCall, ReplyBuilder } from "../reply-builder.ts";
import type { StreamReader } from "../wire.ts";

/** One block of OpenRouter's `reasoning_details`. */
export interface ReasoningDetail {
  type?: string;
  index?: number;
  id?: string | null;
  format?: string;
  text?: string;
  summary?: string;
  signature?: string | null;
  data?: string;
}

/** How a reply's thinking goes back. */
export interface Reasoning {
  field?: "reasoning_content" | "reasoning";
  details?: ReasoningDetail[];
  /** The provider's ids of the reply's calls, which details may refer to. */
  callIds?: string[];
}

// Looser than OpenAI's own types: compatible servers add fields, and leave out or null any of them.
interface CallPart {
  index?: number | null;
  id?: string | null;
  function?: { name?: string | null; arguments?: unknown } | null;
  extra_content?: unknown;
}

interface Delta {
  content?: string | null;
  refusal?: string | null;
  reasoning_content?: string | null;
  reasoning?: string | null;
  reasoning_details?: ReasoningDetail[] | null;
  tool_calls?: CallPart[] | null;
}

interface Chunk {
  choices?: { delta?: Delta | null; finish_reason?: string | null }[] | null;
  usage?: (Partial<CompletionUsage> & { prompt_cache_hit_tokens?: number }) | null;
  error?: unknown;
  object?: string;
}

type NumberedCall = PartialCall & Pick<CallPart, "index"> & { id: string };

/** Finish reasons of a reply that the server gave up on: OpenRouter's, then DeepSeek's. */
const brokenOff = new Set<unknown>(["error", "insufficient_system_resource", "aborted"]);

export class OpenAiReader implements StreamReader {
  readonly #builder: ReplyBuilder;
  readonly #calls: NumberedCall[] = [];
  readonly #details: ReasoningDetail[] = [];
  #field: Reasoning["field"];

  constructor(builder: ReplyBuilder) {
    this.#builder = builder;
  }

  read(data: string): boolean {
    const builder = this.#builder;
    if (data.startsWith("[DONE]")) {
      builder.finishReason ||= "stop";
      return true;
    }
    const chunk: Chunk = JSON.parse(data);
    const choice = chunk.choices?.[0];
    const reason = choice?.finish_reason;
    if (chunk.error || chunk.object === "error" || brokenOff.has(reason)) throw streamFailure(chunk, data);
    if (reason === "content_filter" || reason === "refusal") throw declined();
    if (choice?.delta) this.#readDelta(choice.delta);
    if (reason) {
      builder.finishReason = reason;
      builder.cutOff ||= reason === "length";
    }
    if (chunk.usage) {
      const { prompt_tokens, completion_tokens, prompt_tokens_details: cache, prompt_cache_hit_tokens } = chunk.usage;
      builder.tokens = {
        inputTokens: prompt_tokens ?? 0,
        outputTokens: completion_tokens ?? 0,
        cacheReadTokens: cache?.cached_tokens ?? prompt_cache_hit_tokens ?? 0,
        cacheWriteTokens: cache?.cache_write_tokens ?? 0,
      };
    }
    return false;
  }

  opaque(): Reasoning | undefined {
    if (this.#details.length === 0) return this.#field && { field: this.#field };
    if (this.#details.some(lacksSignature)) return undefined;
    return { field: this.#field, details: this.#details, callIds: this.#calls.map(({ id }) => id) };
  }

  #readDelta(delta: Delta): void {
    // Some servers send the same thinking in two of these fields.
    const thinking = delta.reasoning_content || delta.reasoning;
    if (thinking) {
      this.#field ??= delta.reasoning_content ? "reasoning_content" : "reasoning";
      this.#builder.addThinking(thinking);
    }
    if (delta.reasoning_details) {
      for (const detail of delta.reasoning_details) {
        if (!thinking) this.#builder.addThinking(detail.text ?? detail.summary ?? "");
        this.#addDetail(detail);
      }
    }
    const text = delta.content || delta.refusal;
    if (text) this.#builder.addText(text);
    if (delta.tool_calls) for (const part of delta.tool_calls) this.#addCallPart(part);
  }

  /** Text and summaries arrive in pieces, and are valid only once they are whole again. */
  #addDetail(piece: ReasoningDetail): void {
    const last = this.#details.at(-1);
    if (piece.data || !last || last.type !== piece.type || last.index !== piece.index || last.signature) {
      this.#details.push(piece);
      this.#builder.size += piece.data?.length ?? 1;
      return;
    }
    if (piece.text) last.text = (last.text ?? "") + piece.text;
    if (piece.summary) last.summary = (last.summary ?? "") + piece.summary;
    if (piece.signature) last.signature = piece.signature;
  }

  #addCallPart(part: CallPart): void {
    const { id, index } = part;
    const name = part.function?.name ?? "";
    const input = part.function?.arguments;
    let call = this.#calls.findLast((known) => (index == null ? !id || known.id === id : known.index === index));
    if (!call && !name && index == null) call = this.#calls.at(-1);
    if (!call || (name && startsAnother(call, id, name, input))) {
      call = { id: id ?? "", index, name, json: "" };
      this.#calls.push(call);
      this.#builder.addCall(call);
    }
    call.id ||= id ?? "";
    call.name ||= name;
    call.opaque ??= part.extra_content ?? undefined;
    if (typeof input === "string") this.#builder.addArguments(call, input);
    else call.value = input ?? call.value;
  }
}

/** Some servers give every call the same index, or no id, and others repeat the name in every part of one call. */
function startsAnother(call: NumberedCall, id: CallPart["id"], name: string, input: unknown): boolean {
  if ((id && call.id && id !== call.id) || (call.name && name !== call.name)) return true;
  const opensInput = typeof input === "string" ? input.startsWith("{") : input != null;
  return opensInput && (call.value !== undefined || parseJson(call.json) !== undefined);
}

function lacksSignature({ type, format, signature }: ReasoningDetail): boolean {
  return type === "reasoning.text" && Boolean(format?.startsWith("anthropic")) && !signature;
}
