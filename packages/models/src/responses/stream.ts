import type {
  Response,
  ResponseFunctionToolCall,
  ResponseOutputItem,
  ResponseOutputMessage,
  ResponseReasoningItem,
  ResponseStreamEvent,
} from "openai/resources/responses/responses";
import { declined, streamFailure } from "../failure.ts";
import type { PartialCall, ReplyBuilder } from "../reply-builder.ts";
import type { StreamReader } from "../wire.ts";

/** One message of a reply, as a range of the reply's text. */
interface MessageRange {
  type: "message";
  start: number;
  end: number;
  phase?: ResponseOutputMessage["phase"];
}

/** What the log's text and calls don't say about a reply: its reasoning, its messages' phases, and their order. */
export type OutputItem = ResponseReasoningItem | MessageRange | { type: "function_call" };

/** An item of the output while it streams. */
interface OpenItem {
  kept?: OutputItem;
  call?: PartialCall;
  /** Which part of its reasoning came last. Absent until some has come. */
  thinkingPart?: number;
}

export class ResponsesReader implements StreamReader {
  readonly #builder: ReplyBuilder;
  /** By index, since some gateways give an item a new id in each event. By id where the server sends no index. */
  readonly #items = new Map<number | string | undefined, OpenItem>();
  #hasThinking = false;

  constructor(builder: ReplyBuilder) {
    this.#builder = builder;
  }

  read(data: string): boolean {
    if (data.startsWith("[DONE]")) return false;
    const event: ResponseStreamEvent = JSON.parse(data);
    switch (event.type) {
      case "response.output_text.delta":
      case "response.refusal.delta":
        this.#addText(this.#item(event.output_index, event.item_id), event.delta);
        return false;
      case "response.reasoning_summary_text.delta":
        this.#addThinking(this.#item(event.output_index, event.item_id), event.summary_index, event.delta);
        return false;
      case "response.reasoning_text.delta":
        this.#addThinking(this.#item(event.output_index, event.item_id), event.content_index, event.delta);
        return false;
      case "response.function_call_arguments.delta":
        this.#builder.addArguments(this.#callOf(this.#item(event.output_index, event.item_id)), event.delta);
        return false;
      case "response.output_item.added":
        if (event.item.type === "function_call") this.#callOf(this.#itemFor(event), event.item.name);
        else this.#itemFor(event);
        return false;
      case "response.output_item.done":
        this.#complete(this.#itemFor(event), event.item);
        return false;
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        this.#finish(event.response, event.type);
        return true;
      default:
        if (event.type === "error" || (event as { error?: unknown }).error) throw streamFailure(event, data);
        return false;
    }
  }

  opaque(): OutputItem[] | undefined {
    const output = [...this.#items.values()].flatMap(({ kept }) => kept ?? []);
    return output.some((item) => item.type === "reasoning" || (item.type === "message" && item.phase))
      ? output
      : undefined;
  }

  #item(index: number | undefined, id: string | undefined): OpenItem {
    let item = this.#items.get(index ?? id);
    if (!item) {
      item = {};
      this.#items.set(index ?? id, item);
    }
    return item;
  }

  #itemFor({ output_index, item }: { output_index?: number; item: ResponseOutputItem }): OpenItem {
    return this.#item(output_index, item.id ?? (item as ResponseFunctionToolCall).call_id);
  }

  #addText(item: OpenItem, text: string): void {
    if (!text) return;
    const builder = this.#builder;
    if (item.kept?.type !== "message") {
      if (builder.text) builder.addText("\n\n");
      item.kept = { type: "message", start: builder.text.length, end: builder.text.length };
    }
    builder.addText(text);
    item.kept.end += text.length;
  }

  #addThinking(item: OpenItem, part = 0, text = ""): void {
    if (!text) return;
    if (this.#hasThinking && item.thinkingPart !== part) this.#builder.addThinking("\n\n");
    this.#hasThinking = true;
    item.thinkingPart = part;
    this.#builder.addThinking(text);
  }

  #callOf(item: OpenItem, name = ""): PartialCall {
    if (!item.call) {
      item.call = { name, json: "" };
      item.kept = { type: "function_call" };
      this.#builder.addCall(item.call);
    }
    item.call.name ||= name;
    return item.call;
  }

  /** A finished item holds all of its content, which some servers send in no other way. */
  #complete(item: OpenItem, done: ResponseOutputItem): void {
    if (done.type === "function_call") {
      const call = this.#callOf(item, done.name);
      if (typeof done.arguments !== "string") call.value = done.arguments;
      else if (done.arguments) {
        call.json = "";
        this.#builder.addArguments(call, done.arguments);
      }
    } else if (done.type === "message") {
      if (!item.kept) {
        for (const part of done.content ?? []) this.#addText(item, part.type === "refusal" ? part.refusal : part.text);
      }
      if (item.kept?.type === "message") item.kept.phase = done.phase ?? undefined;
    } else if (done.type === "reasoning") {
      const { type, id, encrypted_content } = done;
      const [summary, content] = [done.summary ?? [], done.content ?? []];
      if (item.thinkingPart === undefined) {
        for (const [part, { text }] of (content.length > 0 ? content : summary).entries())
          this.#addThinking(item, part, text);
      }
      this.#builder.size += encrypted_content?.length ?? 0;
      // With neither, the item is only a reference to something that the server has not stored.
      if (encrypted_content) item.kept = { type, id, summary, encrypted_content };
      else if (content.length > 0) item.kept = { type, id, summary, content };
    }
  }

  #finish({ status, error, incomplete_details, output, usage }: Response, event: string): void {
    if (event === "response.failed" || status === "failed" || error) {
      throw streamFailure({ error }, JSON.stringify({ error: error ?? "no reason given" }));
    }
    const reason = incomplete_details?.reason;
    if (reason === "content_filter") throw declined();
    const builder = this.#builder;
    if (this.#items.size === 0) {
      for (const [index, item] of (output ?? []).entries()) this.#complete(this.#item(index, item.id), item);
    }
    builder.cutOff = event === "response.incomplete" || status === "incomplete";
    builder.finishReason = reason ?? (builder.cutOff ? "incomplete" : "completed");
    if (!usage) return;
    builder.tokens = {
      inputTokens: usage.input_tokens ?? 0,
      outputTokens: usage.output_tokens ?? 0,
      cacheReadTokens: usage.input_tokens_details?.cached_tokens ?? 0,
      cacheWriteTokens: usage.input_tokens_details?.cache_write_tokens ?? 0,
    };
  }
}
