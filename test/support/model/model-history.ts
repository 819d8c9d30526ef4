import { createHash } from "node:crypto";
import type { MessageCreateParams, TextBlockParam } from "@anthropic-ai/sdk/resources/messages";
import type { ChatCompletionCreateParams } from "openai/resources/chat/completions";
import type { ResponseCreateParams } from "openai/resources/responses/responses";

export type Wire = "openai" | "openai-responses" | "anthropic";

export interface SeenCall {
  id: string;
  name: string;
  input: Record<string, unknown>;
}

/** A message as the model saw it, the same on every wire. `images` counts them. */
export type SeenMessage =
  | { role: "user"; text: string; images: number }
  | { role: "assistant"; text: string; thinking: string; calls: SeenCall[] }
  | { role: "tool"; callId: string; text: string; images: number };

export interface History {
  system: string;
  messages: SeenMessage[];
  /** Names. */
  tools: string[];
}

function demand(condition: unknown, refusal: string): asserts condition {
  if (!condition) throw new Error(refusal);
}

export function signatureOf(model: string, thinking: string) {
  return createHash("sha256").update(`${model}\n${thinking}`).digest("base64");
}

type Content = string | readonly { type: string }[] | null | undefined;

function textOf(content: Content) {
  if (typeof content === "string") return content;
  const texts = (content ?? []).filter((part): part is TextBlockParam => /^((in|out)put_)?text$/.test(part.type));
  for (const { text } of texts) demand(text.trim(), "text content blocks must contain non-whitespace text");
  return texts.map(({ text }) => text).join("\n");
}

function imagesIn(content: Content) {
  return typeof content === "string" ? 0 : (content ?? []).filter(({ type }) => type.includes("image")).length;
}

/** Throws what a strict provider would answer with 400. */
export function readHistory(wire: Wire, json: string, betas = ""): History & { body: Record<string, unknown> } {
  demand(!/(?<!\\)(\\\\)*\\ud[89a-f]/i.test(json), "the body holds a lone surrogate");
  const body = JSON.parse(json);
  demand(body.model && body.stream === true, "model and stream are required");
  const history = { openai: readOpenAi, "openai-responses": readResponses, anthropic: readAnthropic }[wire](
    body,
    json,
    betas,
  );
  checkOrder(history.messages);
  for (const name of history.tools) demand(/^[\w-]{1,64}$/.test(name), `illegal tool name ${name}`);
  demand(new Set(history.tools).size === history.tools.length, "tool names must be unique");
  return { ...history, body };
}

function checkOrder(messages: SeenMessage[]) {
  demand(messages[0]?.role === "user", "the first message must be the user's");
  demand(messages.at(-1)?.role !== "assistant", "the conversation must not end with an assistant message");
  const used = new Set<string>();
  const open = new Set<string>();
  for (const message of messages) {
    if (message.role === "tool") {
      demand(open.delete(message.callId), `the result for ${message.callId} answers no open call`);
      demand(message.text.trim() || message.images, `the result for ${message.callId} is empty`);
      continue;
    }
    demand(open.size === 0, `calls without a result: ${[...open]}`);
    demand(message.text.trim() || (message.role === "user" ? message.images : message.calls.length), "empty message");
    if (message.role === "user") continue;
    for (const { id, name, input } of message.calls) {
      demand(/^[\w-]{1,40}$/.test(id), `illegal call id ${id}`);
      demand(!used.has(id), `duplicate call id ${id}`);
      demand(/^[\w-]{1,64}$/.test(name), `illegal name in call ${id}`);
      demand(input?.constructor === Object, `the input of ${id} is not an object`);
      used.add(id);
      open.add(id);
    }
  }
  demand(open.size === 0, `calls without a result: ${[...open]}`);
}

function readOpenAi(body: ChatCompletionCreateParams): History {
  demand(body.tools?.length !== 0, "tools must not be an empty array");
  let system = "";
  const messages: SeenMessage[] = [];
  for (const [index, message] of body.messages.entries()) {
    const text = textOf(message.content);
    if (message.role === "system") {
      demand(index === 0, "a system message must come first");
      system = text;
    } else if (message.role === "user") {
      messages.push({ role: "user", text, images: imagesIn(message.content) });
    } else if (message.role === "tool") {
      demand(imagesIn(message.content) === 0, "only user messages may hold images");
      messages.push({ role: "tool", callId: message.tool_call_id, text, images: 0 });
    } else {
      demand(message.role === "assistant", `unknown role ${message.role}`);
      demand(message.tool_calls?.length !== 0, "tool_calls must not be an empty array");
      const calls = (message.tool_calls ?? []).map((call) => {
        demand(call.type === "function", "a call's type must be function");
        return { id: call.id, name: call.function.name, input: JSON.parse(call.function.arguments) };
      });
      const thinking = "reasoning_content" in message ? String(message.reasoning_content) : "";
      messages.push({ role: "assistant", text, thinking, calls });
    }
  }
  return { system, messages, tools: (body.tools ?? []).map((tool) => ("function" in tool ? tool.function.name : "")) };
}

function readResponses(body: ResponseCreateParams): History {
  demand(body.store === false && !body.previous_response_id, "this server stores no responses");
  demand(!("messages" in body || "max_tokens" in body || "reasoning_effort" in body), "a Chat Completions parameter");
  const system = body.instructions ? [body.instructions] : [];
  const tools = [...(body.tools ?? [])];
  const messages: SeenMessage[] = [];
  /** Neighbouring items of the model's own are one reply. */
  const reply = () => {
    if (messages.at(-1)?.role !== "assistant") messages.push({ role: "assistant", text: "", thinking: "", calls: [] });
    return messages.at(-1) as SeenMessage & { role: "assistant" };
  };
  const input = typeof body.input === "string" ? [{ role: "user" as const, content: body.input }] : (body.input ?? []);
  for (const [index, item] of input.entries()) {
    if (item.type === "additional_tools") {
      tools.push(...item.tools);
    } else if ("role" in item) {
      const { role, content } = item;
      const legal = role === "assistant" ? /^(output_text|refusal)$/ : /^input_(text|image|file)$/;
      for (const { type } of typeof content === "string" ? [] : content)
        demand(legal.test(type), `a message of the ${role} can't hold ${type}`);
      const text = textOf(content);
      if (role === "user") messages.push({ role, text, images: imagesIn(content) });
      else if (role === "assistant") reply().text += (reply().text && "\n\n") + text;
      else system.push(text);
    } else if (item.type === "reasoning") {
      demand(item.encrypted_content, `Item with id '${item.id}' not found. Items are not persisted`);
      const thinking = item.summary.map(({ text }) => text).join("");
      demand(item.encrypted_content === signatureOf(`${body.model}`, thinking), "The encrypted content is invalid");
      const next = input[index + 1];
      const isFollowed = next && ("role" in next ? next.role === "assistant" : /reasoning|_call$/.test(`${next.type}`));
      demand(isFollowed, "An item of type 'reasoning' was provided without its required following item");
      reply().thinking += thinking;
    } else if (item.type === "function_call" || item.type === "custom_tool_call") {
      const input = item.type === "function_call" ? JSON.parse(item.arguments) : { input: item.input };
      reply().calls.push({ id: item.call_id, name: item.name, input });
    } else {
      demand(item.type === "function_call_output" || item.type === "custom_tool_call_output", `unknown ${item.type}`);
      messages.push({ role: "tool", callId: item.call_id, text: textOf(item.output), images: imagesIn(item.output) });
    }
  }
  for (const tool of tools) demand(tool.type !== "function" || tool.name, "Missing required parameter: 'tools.name'");
  return { system: system.join("\n"), messages, tools: tools.map((tool) => ("name" in tool ? tool.name : tool.type)) };
}

function readAnthropic(body: MessageCreateParams, json: string, betas: string): History {
  demand(body.max_tokens > 0, "max_tokens is required");
  demand(json.split('"cache_control":{').length - 1 <= 4, "at most 4 blocks may have cache_control");
  if (body.thinking?.type === "enabled") {
    const budget = body.thinking.budget_tokens;
    demand(budget >= 1024 && budget < body.max_tokens, "budget_tokens must be from 1024 to below max_tokens");
  }
  const messages: SeenMessage[] = [];
  for (const [index, { role, content }] of body.messages.entries()) {
    // Claude Code puts system messages between the others.
    if (!betas.includes("claude-code-")) {
      demand(role === (index % 2 ? "assistant" : "user"), "roles must alternate, starting with user");
    } else if (String(role) === "system") continue;
    const blocks = typeof content === "string" ? [{ type: "text" as const, text: content }] : content;
    demand(blocks.length > 0, "empty message");
    if (role === "assistant") {
      let thinking = "";
      const calls: SeenCall[] = [];
      for (const block of blocks) {
        if (block.type === "tool_use") calls.push(block as SeenCall);
        if (block.type !== "thinking") continue;
        demand(block.signature === signatureOf(body.model, block.thinking), "Invalid `signature` in `thinking` block");
        demand(!("cache_control" in block), "a thinking block can't have cache_control");
        thinking += block.thinking;
      }
      demand(blocks.at(-1)?.type !== "thinking", "the final block of an assistant message can't be thinking");
      messages.push({ role, text: textOf(blocks), thinking, calls });
      continue;
    }
    // Merged user messages come apart again: each starts with its text, and its images follow.
    for (const block of blocks) {
      const last = messages.at(-1);
      if (block.type === "tool_result") {
        const images = imagesIn(block.content);
        demand(!(block.is_error && images), "an error result may hold only text");
        messages.push({ role: "tool", callId: block.tool_use_id, text: textOf(block.content), images });
      } else if (block.type === "image" && last?.role === "user") last.images++;
      else messages.push({ role: "user", text: textOf([block]), images: imagesIn([block]) });
    }
  }
  return {
    system: textOf(body.system),
    messages,
    tools: (body.tools ?? []).map((tool) => ("name" in tool ? tool.name : "")),
  };
}
