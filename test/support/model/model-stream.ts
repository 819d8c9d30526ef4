import { randomBytes } from "node:crypto";
import { signatureOf } from "./model-history.ts";

export interface Reply {
  /** A string is streamed word by word, an array one item a chunk. */
  text?: string | string[];
  thinking?: string;
  /** A string as `input` is sent as it is, for arguments that are not valid JSON. Without `id`, each reply repeats the same ids. */
  calls?: { name: string; input: unknown; id?: string; namespace?: string }[];
  /** `inputTokens` includes the cached ones. By default 100 in and 10 out. */
  usage?: { inputTokens?: number; outputTokens?: number; cacheReadTokens?: number; cacheWriteTokens?: number };
  /** Ends as a reply that ran into the output limit does. */
  cutOff?: boolean;
}

/** Server-sent events: thinking and text in `head`, then calls, the finish and usage in `tail`. */
export interface Frames {
  head: string[];
  tail: string[];
}

const defaultUsage = { inputTokens: 100, outputTokens: 10, cacheReadTokens: 0, cacheWriteTokens: 0 };

function words(text: string | string[] = "") {
  return Array.isArray(text) ? text : (text.match(/\S+\s*|\s+/g) ?? []);
}

function halves(input: unknown) {
  const json = typeof input === "string" ? input : JSON.stringify(input);
  return [json.slice(0, json.length >> 1), json.slice(json.length >> 1)];
}

export function openAiFrames(reply: Reply, model: string): Frames {
  const frame = (fields: object) =>
    `data: ${JSON.stringify({ id: "chatcmpl-1", object: "chat.completion.chunk", created: 1, model, ...fields })}\n\n`;
  const delta = (delta: object, finish_reason: string | null = null) =>
    frame({ choices: [{ index: 0, delta, finish_reason }] });
  const { calls = [] } = reply;
  const usage = { ...defaultUsage, ...reply.usage };
  return {
    head: [
      delta({ role: "assistant", content: "" }),
      ...words(reply.thinking).map((reasoning_content) => delta({ reasoning_content })),
      ...words(reply.text).map((content) => delta({ content })),
    ],
    tail: [
      // These ids repeat in every reply and are illegal elsewhere, as some servers' are.
      ...calls.flatMap(({ name, input }, index) => [
        delta({
          tool_calls: [
            {
              index,
              id: reply.calls?.[index]?.id ?? `${name}:${index}`,
              type: "function",
              function: { name, arguments: "" },
            },
          ],
        }),
        ...halves(input).map((part) => delta({ tool_calls: [{ index, function: { arguments: part } }] })),
      ]),
      delta({}, reply.cutOff ? "length" : calls.length ? "tool_calls" : "stop"),
      frame({
        choices: [],
        usage: {
          prompt_tokens: usage.inputTokens,
          completion_tokens: usage.outputTokens,
          total_tokens: usage.inputTokens + usage.outputTokens,
          prompt_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
        },
      }),
      "data: [DONE]\n\n",
    ],
  };
}

export function responsesFrames(reply: Reply, model: string): Frames {
  let sequence = 0;
  const frame = (type: string, fields: object) =>
    `event: response.${type}\ndata: ${JSON.stringify({ type: `response.${type}`, sequence_number: sequence++, ...fields })}\n\n`;
  // Outside agents send these ids back, so they are unique and legal.
  const newId = (prefix: string) => `${prefix}_${randomBytes(12).toString("hex")}`;
  const output: object[] = [];
  /** The events of one item, whose `steps` lead from `opened` to `done`. */
  const item = (opened: { id: string; [field: string]: unknown }, steps: [string, object][], done: object) => {
    const output_index = output.push({ ...opened, ...done }) - 1;
    return [
      frame("output_item.added", { output_index, item: opened }),
      ...steps.map(([type, fields]) => frame(type, { output_index, item_id: opened.id, ...fields })),
      frame("output_item.done", { output_index, item: output[output_index] }),
    ];
  };
  const deltas = (type: string, parts: string[], fields = {}) =>
    parts.map((delta): [string, object] => [`${type}.delta`, { ...fields, delta }]);
  const { calls = [], thinking, cutOff } = reply;
  const text = words(reply.text).join("");
  const usage = { ...defaultUsage, ...reply.usage };
  const response = { id: newId("resp"), object: "response", created_at: 1, model, output };
  const head = [frame("created", { response: { ...response, status: "in_progress" } })];
  if (thinking) {
    const part = (text: string) => ({ type: "summary_text", text });
    const steps = deltas("reasoning_summary_text", words(thinking), { summary_index: 0 });
    steps.unshift(["reasoning_summary_part.added", { summary_index: 0, part: part("") }]);
    const done = { summary: [part(thinking)], encrypted_content: signatureOf(model, thinking) };
    head.push(...item({ id: newId("rs"), type: "reasoning", summary: [] }, steps, done));
  }
  if (text) {
    const part = (text: string) => ({ type: "output_text", text, annotations: [] });
    const steps = deltas("output_text", words(reply.text), { content_index: 0 });
    steps.unshift(["content_part.added", { content_index: 0, part: part("") }]);
    const phase = calls.length > 0 ? "commentary" : "final_answer";
    const opened = { id: newId("msg"), type: "message", role: "assistant", status: "in_progress", phase, content: [] };
    head.push(...item(opened, steps, { status: "completed", content: [part(text)] }));
  }
  const tail = calls.flatMap(({ name, namespace, input }) =>
    item(
      {
        id: newId("fc"),
        type: "function_call",
        call_id: newId("call"),
        name,
        namespace,
        arguments: "",
        status: "in_progress",
      },
      deltas("function_call_arguments", halves(input)),
      { arguments: halves(input).join(""), status: "completed" },
    ),
  );
  const status = cutOff ? "incomplete" : "completed";
  const finished = {
    status,
    incomplete_details: cutOff ? { reason: "max_output_tokens" } : null,
    usage: {
      input_tokens: usage.inputTokens,
      input_tokens_details: { cached_tokens: usage.cacheReadTokens, cache_write_tokens: usage.cacheWriteTokens },
      output_tokens: usage.outputTokens,
      output_tokens_details: { reasoning_tokens: 0 },
      total_tokens: usage.inputTokens + usage.outputTokens,
    },
  };
  return { head, tail: [...tail, frame(status, { response: { ...response, ...finished } })] };
}

export function anthropicFrames(reply: Reply, model: string): Frames {
  const frame = (type: string, fields = {}) => `event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`;
  let blocks = 0;
  const block = (content_block: object, deltas: object[]) => {
    if (deltas.length === 0) return [];
    const index = blocks++;
    return [
      frame("content_block_start", { index, content_block }),
      ...deltas.map((delta) => frame("content_block_delta", { index, delta })),
      frame("content_block_stop", { index }),
    ];
  };
  const { calls = [], thinking } = reply;
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = { ...defaultUsage, ...reply.usage };
  const usage = {
    input_tokens: inputTokens - cacheReadTokens - cacheWriteTokens,
    cache_read_input_tokens: cacheReadTokens,
    cache_creation_input_tokens: cacheWriteTokens,
    output_tokens: 1,
  };
  return {
    head: [
      frame("message_start", {
        message: { id: "msg_1", type: "message", role: "assistant", model, content: [], usage },
      }),
      ...block({ type: "thinking", thinking: "", signature: "" }, [
        ...words(thinking).map((thinking) => ({ type: "thinking_delta", thinking })),
        ...(thinking ? [{ type: "signature_delta", signature: signatureOf(model, thinking) }] : []),
      ]),
      ...block(
        { type: "text", text: "" },
        words(reply.text).map((text) => ({ type: "text_delta", text })),
      ),
    ],
    tail: [
      ...calls.flatMap(({ name, input }, index) =>
        block(
          { type: "tool_use", id: reply.calls?.[index]?.id ?? `toolu_${index}`, name, input: {} },
          halves(input).map((partial_json) => ({ type: "input_json_delta", partial_json })),
        ),
      ),
      frame("message_delta", {
        delta: { stop_reason: reply.cutOff ? "max_tokens" : calls.length ? "tool_use" : "end_turn" },
        usage: { output_tokens: outputTokens },
      }),
      frame("message_stop"),
    ],
  };
}
