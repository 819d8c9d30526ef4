import type {
  ContentBlockParam,
  ImageBlockParam,
  MessageCreateParamsStreaming,
  TextBlockParam,
  ThinkingConfigParam,
} from "@anthropic-ai/sdk/resources/messages";
import type { Call, Message, ModelRequest } from "@baton/protocol";
import { effortOf } from "../effort.ts";
import { HistoryEncoder, isBlank, legalName, type MessageView } from "../history.ts";
import { itemsJson, openJson, utf8 } from "../json.ts";
import { cachedPreamble } from "../preamble.ts";
import type { Repairs } from "../repairs.ts";
import type { Target } from "../target.ts";
import type { PlacedThinking } from "./stream.ts";

/** The field is required, and every model since Claude 4 allows this much. */
const defaultMaxTokens = 32_000;
/** The models that take the two highest efforts allow this much, and their thinking needs it. */
const highEffortMaxTokens = 64_000;
const minThinkingTokens = 1024;

const comma = utf8(",");
const firstTurn = utf8('{"role":"user","content":[');
const nextTurn = { user: utf8(']},{"role":"user","content":['), assistant: utf8(']},{"role":"assistant","content":[') };
const breakpoint = utf8(',"cache_control":{"type":"ephemeral"}}');
const end = utf8("]}]}");

const history = new HistoryEncoder((message, view) => ({
  role: message.role === "assistant" ? ("assistant" as const) : ("user" as const),
  blocks: itemsJson(blocksOf(message, view)),
}));

const preamble = cachedPreamble(({ system, tools }, target, repairs) => {
  const { maxOutputTokens, contextWindow = Number.POSITIVE_INFINITY, official } = target.traits;
  const effort = effortOf(target, repairs);
  const usual = effort === "xhigh" || effort === "max" ? highEffortMaxTokens : defaultMaxTokens;
  const maxTokens = maxOutputTokens ?? Math.min(usual, Math.floor(contextWindow / 4));
  const fields: Omit<MessageCreateParamsStreaming, "messages"> = {
    model: target.id,
    stream: true,
    max_tokens: maxTokens,
    thinking: thinkingOf(target, maxTokens, repairs),
    output_config: effort && { effort: effort === "minimal" ? "low" : effort },
    system: isBlank(system) ? undefined : [{ type: "text", text: system, cache_control: { type: "ephemeral" } }],
    tools:
      tools.length === 0
        ? undefined
        : tools.map(({ name, description, parameters }) => ({
            name,
            description,
            input_schema: { ...parameters, type: "object" },
            // Otherwise a long argument is held back until it is whole, which looks like a stall.
            eager_input_streaming: official || undefined,
          })),
  };
  return `${openJson(fields)},"messages":[`;
});

export async function encodeRequest(request: ModelRequest, target: Target, repairs: Repairs): Promise<Buffer> {
  const messages = await history.encode(request, target, repairs);
  // The cache looks back only 20 blocks from a breakpoint, so the end of the previous request gets one too.
  const previousEnd = messages.findLastIndex(({ role }) => role === "assistant") - 1;
  const parts = [preamble(request, target, repairs)];
  let turn: string | undefined;
  messages.forEach(({ role, blocks }, index) => {
    parts.push(role === turn ? comma : turn ? nextTurn[role] : firstTurn);
    turn = role;
    if (index === previousEnd || index === messages.length - 1) parts.push(blocks.subarray(0, -1), breakpoint);
    else parts.push(blocks);
  });
  parts.push(end);
  return Buffer.concat(parts);
}

/** Claude takes a budget from 3.7 to 4.5, and decides for itself from 4.6 on. Other models think only if asked to. */
function thinkingOf({ id, traits }: Target, maxTokens: number, repairs: Repairs): ThinkingConfigParam | undefined {
  if (repairs.includes("default_thinking") || repairs.includes("pause_thinking")) return undefined;
  if (traits.thinking === false) return { type: repairs.includes("between_tools") ? "between_tools" : "disabled" };
  const [, major, minor = 0] = /claude-(?:[a-z]+-)?(\d+)(?:[-.](\d)(?!\d))?/.exec(id) ?? [];
  const release = Number(major) * 10 + Number(minor);
  if (release >= 46) return { type: "adaptive", display: "summarized" };
  const budget = Math.floor(maxTokens / 2);
  const wanted = release >= 37 || traits.thinking;
  return wanted && budget >= minThinkingTokens ? { type: "enabled", budget_tokens: budget } : undefined;
}

function blocksOf(message: Message, { text, inlineImages, opaque }: MessageView): ContentBlockParam[] {
  if (message.role === "assistant") return replyBlocks(text, message.calls, (opaque ?? []) as PlacedThinking[]);
  const content: (TextBlockParam | ImageBlockParam)[] = [{ type: "text", text }];
  for (const { mediaType, base64 } of inlineImages) {
    content.push({ type: "image", source: { type: "base64", media_type: mediaType, data: base64 } });
  }
  if (message.role === "user") return content;
  // An error result may hold nothing but text.
  const isError = message.isError && inlineImages.length === 0;
  return [{ type: "tool_result", tool_use_id: message.callId, content, is_error: isError || undefined }];
}

function replyBlocks(text: string, calls: readonly Call[], thinking: PlacedThinking[]): ContentBlockParam[] {
  const blocks: ContentBlockParam[] = [];
  let from = { charsBefore: 0, callsBefore: 0 };
  for (const to of [...thinking, { block: undefined, charsBefore: text.length, callsBefore: calls.length }]) {
    const part = text.slice(from.charsBefore, to.charsBefore);
    if (!isBlank(part)) blocks.push({ type: "text", text: part });
    for (const { callId, name, input } of calls.slice(from.callsBefore, to.callsBefore)) {
      blocks.push({ type: "tool_use", id: callId, name: legalName(name), input });
    }
    if (to.block) blocks.push(to.block);
    from = to;
  }
  // A message may not end in thinking.
  return blocks.slice(0, blocks.findLastIndex(({ type }) => type === "text" || type === "tool_use") + 1);
}
