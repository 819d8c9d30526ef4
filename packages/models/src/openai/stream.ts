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
  /** Mistral has its thinking among the parts of `content`. */
  field?: "reasoning_content" | "reasoning" | "content";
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

interface ContentPart {
  type?: string;
  text?: string;
  thinking?: Content;
}

type Content = string | (string | ContentPart)[] | ContentPart | null;

interface Delta {
  content?: Content;
  refusal?: string | null;
  reasoning_content?: string | null;
  reasoning?: string | null;
  reasoning_details?: ReasoningDetail[] | null;
  tool_calls?: CallPart[] | null;
}

/** DeepSeek's count, and OpenRouter's bill. */
interface UsageExtras {
  prompt_cache_hit_tokens?: number;
  cost?: unknown;
  is_byok?: boolean;
  cost_details?: { upstream_inference_cost?: number | null } | null;
}

interface Chunk {
  choices?: { delta?: Delta | null; finish_reason?: string | null }[] | null;
  usage?: (Partial<CompletionUsage> & UsageExtras) | null;
  error?: unknown;
  object?: string;
}

type NumberedCall = PartialCall & Pick<CallPart, "index"> & { id: string };

/** Finish reasons of a reply that the server gave up on: OpenRouter's, DeepSeek's, then Z.ai's. */
const abortedReasons = new Set<unknown>(["error", "insufficient_system_resource", "aborted", "network_error"]);
/** Gemini adds its own reason, as in "content_filter: RECITATION", and gateways pass that on alone. */
const filtered = /^(?:content_filter(?:: *(.*))?|refusal|(sensitive|safety|recitation|prohibited_content|blocklist))$/i;
const outOfTokens = /^(length|model_length|max_tokens|model_context_window_exceeded)$/i;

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
    if (chunk.error || chunk.object === "error" || abortedReasons.has(reason)) throw streamFailure(chunk, data);
    const filter = reason && filtered.exec(reason);
    if (filter) throw declined(filter[1] ?? filter[2]);
    if (choice?.delta) this.#readDelta(choice.delta);
    if (reason) {
      builder.finishReason = reason;
      builder.cutOff ||= outOfTokens.test(reason);
    }
    if (chunk.usage) {
      const { prompt_tokens, completion_tokens, prompt_tokens_details: cache, prompt_cache_hit_tokens } = chunk.usage;
      builder.tokens = {
        inputTokens: prompt_tokens ?? 0,
        outputTokens: completion_tokens ?? 0,
        cacheReadTokens: cache?.cached_tokens ?? prompt_cache_hit_tokens ?? 0,
        cacheWriteTokens: cache?.cache_write_tokens ?? 0,
      };
      const { cost, is_byok, cost_details } = chunk.usage;
      // With the user's own key at the provider behind it, `cost` is only OpenRouter's fee.
      const upstream = (is_byok && cost_details?.upstream_inference_cost) || 0;
      if (typeof cost === "number") builder.billedUsd = cost + upstream;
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
    this.#readContent(delta.content || delta.refusal, false);
    if (delta.tool_calls) for (const part of delta.tool_calls) this.#addCallPart(part);
  }

  /** Parts of other types, such as references, hold nothing to show. */
  #readContent(content: Content | undefined, isThinking: boolean): void {
    if (!content) return;
    if (Array.isArray(content)) {
      for (const part of content) this.#readContent(part, isThinking);
    } else if (typeof content === "object") {
      if (content.thinking) this.#field ??= "content";
      this.#readContent(content.thinking, true);
      this.#readContent(content.text, isThinking);
    } else if (isThinking) this.#builder.addThinking(String(content));
    else this.#builder.addText(String(content));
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
