import type { Call, Message, ModelRequest } from "@baton/protocol";
import type {
  ChatCompletionAssistantMessageParam,
  ChatCompletionContentPart,
  ChatCompletionCreateParamsStreaming,
  ChatCompletionMessageParam,
  ChatCompletionMessageToolCall,
} from "openai/resources/chat/completions";
import { openAiEffort } from "../effort.ts";
import { HistoryEncoder, isBlank, legalName, type MessageView } from "../history.ts";
import { dataUrl, type InlineImage } from "../images.ts";
import { openJson, toJson, utf8 } from "../json.ts";
import { decodeOpaque } from "../opaque.ts";
import { cachedPreamble } from "../preamble.ts";
import type { Repairs } from "../repairs.ts";
import type { Target } from "../target.ts";
import { markedParts, needsBreakpoints, withBreakpoints } from "./breakpoints.ts";
import type { Reasoning, ReasoningDetail } from "./stream.ts";
import { alternate, type Encoded, encode } from "./turns.ts";

type AssistantParam = ChatCompletionAssistantMessageParam & {
  reasoning?: string;
  reasoning_content?: string;
  reasoning_details?: ReasoningDetail[];
};

/** Gemini's documented value for a call that another model made. */
const standInSignature = { google: { thought_signature: "skip_thought_signature_validator" } };

const comma = utf8(",");
const end = utf8("]}");

/** Only a user message may hold images, so a tool result's images follow it in an extra one. */
const history = new HistoryEncoder((message, view): { own: Encoded; images?: Encoded } => {
  const { text, inlineImages } = view;
  if (message.role === "assistant") return { own: encode(assistantParam(message, view)) };
  if (message.role === "user") return { own: encode(userParam(text, inlineImages)) };
  const own = encode({ role: "tool", tool_call_id: message.callId, content: text });
  if (inlineImages.length === 0) return { own };
  return { own, images: encode(userParam(`<context>Images from call ${message.callId}.</context>`, inlineImages)) };
});

const preamble = cachedPreamble(({ system, tools }, target, repairs) => {
  const { official, maxOutputTokens } = target.traits;
  const limit = official || repairs.includes("max_completion_tokens") ? "max_completion_tokens" : "max_tokens";
  const fields: Omit<ChatCompletionCreateParamsStreaming, "messages"> = {
    model: target.id,
    stream: true,
    stream_options: repairs.includes("no_stream_options") ? undefined : { include_usage: true },
    // From GPT-5.6 on, this API takes tools only with reasoning turned off.
    reasoning_effort: repairs.includes("effort_none") ? "none" : openAiEffort(target, repairs),
    tools:
      tools.length === 0
        ? undefined
        : tools.map(({ name, description, parameters }) => ({
            type: "function",
            function: { name, description, parameters },
          })),
  };
  fields[limit] = maxOutputTokens;
  const content = needsBreakpoints(target, repairs) ? markedParts(system) : system;
  const first = { role: "system", content };
  return `${openJson(fields)},"messages":[${isBlank(system) ? "" : `${toJson(first)},`}`;
});

export async function encodeRequest(request: ModelRequest, target: Target, repairs: Repairs): Promise<Buffer> {
  let messages: Encoded[] = [];
  // Nothing may come between the results of one reply.
  const waiting: Encoded[] = [];
  for (const { own, images } of await history.encode(request, target, repairs)) {
    if (waiting.length > 0 && own.role !== "tool") messages.push(...waiting.splice(0));
    messages.push(own);
    if (images) waiting.push(images);
  }
  messages.push(...waiting);
  if (repairs.includes("alternate_roles")) messages = alternate(messages);
  if (needsBreakpoints(target, repairs)) messages = withBreakpoints(messages);

  const parts = [preamble(request, target, repairs)];
  for (const { json } of messages) parts.push(json, comma);
  parts[parts.length - 1] = end;
  return Buffer.concat(parts);
}

function userParam(text: string, inlineImages: InlineImage[]): ChatCompletionMessageParam {
  const images = inlineImages.map(
    (image): ChatCompletionContentPart => ({
      type: "image_url",
      image_url: { url: dataUrl(image) },
    }),
  );
  return { role: "user", content: images.length > 0 ? [{ type: "text", text }, ...images] : text };
}

function assistantParam({ calls, thinking }: Message & { role: "assistant" }, view: MessageView): AssistantParam {
  const param: AssistantParam = { role: "assistant", content: isBlank(view.text) ? null : view.text };
  if (calls.length > 0) param.tool_calls = calls.map((call) => callParam(call, view));
  if (view.repairs.includes("blank_reasoning")) param.reasoning_content = "";
  if (!view.opaque || view.repairs.includes("no_reasoning")) return param;

  const { field, details, callIds = [] } = view.opaque as Reasoning;
  if (field === "content") {
    const parts = [{ type: "thinking", thinking: [{ type: "text", text: thinking }] }];
    Object.assign(param, { content: param.content ? [...parts, { type: "text", text: param.content }] : parts });
  } else if (field) param[field] = thinking;
  // Gemini's signatures name their call, which now has Baton's id.
  param.reasoning_details = details?.map((detail) => {
    const call = detail.id ? calls[callIds.indexOf(detail.id)] : undefined;
    return call ? { ...detail, id: call.callId } : detail;
  });
  return param;
}

function callParam(
  call: Call,
  { target, repairs }: MessageView,
): ChatCompletionMessageToolCall & { extra_content: unknown } {
  return {
    id: call.callId,
    type: "function",
    function: { name: legalName(call.name), arguments: toJson(call.input) },
    extra_content:
      decodeOpaque(target, call.opaque).data ?? (repairs.includes("stand_in_signature") ? standInSignature : undefined),
  };
}
