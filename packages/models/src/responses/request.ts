import type { Call, Message, ModelRequest } from "@baton/protocol";
import type {
  ResponseCreateParamsStreaming,
  ResponseInputImage,
  ResponseInputItem,
  ResponseInputText,
} from "openai/resources/responses/responses";
import { openAiEffort } from "../effort.ts";
import { HistoryEncoder, isBlank, legalName, type MessageView } from "../history.ts";
import { dataUrl } from "../images.ts";
import { itemsJson, openJson, toJson, utf8 } from "../json.ts";
import { cachedPreamble } from "../preamble.ts";
import type { Repairs } from "../repairs.ts";
import type { Target } from "../target.ts";
import type { OutputItem } from "./stream.ts";

const comma = utf8(",");
const end = utf8("]}");

const history = new HistoryEncoder((message, view) => itemsJson(itemsOf(message, view)));

const preamble = cachedPreamble(({ system, tools }, target, repairs) => {
  const effort = openAiEffort(target, repairs);
  const reasons = !repairs.includes("no_encrypted_reasoning");
  const summary = reasons && effort !== "none" && !repairs.includes("no_reasoning_summary") ? "auto" : undefined;
  const fields: Omit<ResponseCreateParamsStreaming, "input"> = {
    model: target.id,
    stream: true,
    store: false,
    include: reasons ? ["reasoning.encrypted_content"] : undefined,
    reasoning: effort || summary ? { effort, summary } : undefined,
    max_output_tokens: target.traits.maxOutputTokens,
    instructions: isBlank(system) ? undefined : system,
    // This API makes a tool strict unless told not to, and a strict tool has no optional parameters.
    tools:
      tools.length === 0
        ? undefined
        : tools.map(({ name, description, parameters }) => ({
            type: "function",
            name,
            description,
            parameters,
            strict: false,
          })),
  };
  return `${openJson(fields)},"input":[`;
});

export async function encodeRequest(request: ModelRequest, target: Target, repairs: Repairs): Promise<Buffer> {
  const parts = [preamble(request, target, repairs)];
  for (const items of await history.encode(request, target, repairs)) parts.push(items, comma);
  parts[parts.length - 1] = end;
  return Buffer.concat(parts);
}

function itemsOf(message: Message, { text, inlineImages, opaque }: MessageView): ResponseInputItem[] {
  if (message.role === "assistant") return replyItems(text, message.calls, opaque as OutputItem[] | undefined);
  const parts: (ResponseInputText | ResponseInputImage)[] = [{ type: "input_text", text }];
  for (const image of inlineImages) parts.push({ type: "input_image", image_url: dataUrl(image), detail: "auto" });
  if (message.role === "user") return [{ type: "message", role: "user", content: parts }];
  return [{ type: "function_call_output", call_id: message.callId, output: inlineImages.length > 0 ? parts : text }];
}

/** Messages and calls go back without their item ids, which the server would look for in a store that it hasn't kept. */
function replyItems(text: string, calls: readonly Call[], output?: OutputItem[]): ResponseInputItem[] {
  const unplaced = calls.map(
    ({ callId, name, input }): ResponseInputItem => ({
      type: "function_call",
      call_id: callId,
      name: legalName(name),
      arguments: toJson(input),
    }),
  );
  const items = (output ?? [{ type: "message", start: 0, end: text.length }]).flatMap((item): ResponseInputItem[] => {
    if (item.type === "reasoning") return [item];
    if (item.type === "function_call") return unplaced.splice(0, 1);
    const content = text.slice(item.start, item.end);
    return isBlank(content) ? [] : [{ type: "message", role: "assistant", content, phase: item.phase }];
  });
  items.push(...unplaced);
  // Reasoning is refused without the item that it led to.
  return items.slice(0, items.findLastIndex(({ type }) => type !== "reasoning") + 1);
}
