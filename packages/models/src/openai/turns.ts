import type {
  ChatCompletionContentPart,
  ChatCompletionMessageParam,
  ChatCompletionUserMessageParam,
} from "openai/resources/chat/completions";
import { toJson, utf8 } from "../json.ts";

export interface Encoded {
  role: ChatCompletionMessageParam["role"];
  json: Uint8Array;
}

type Content = ChatCompletionUserMessageParam["content"];

export function encode(param: ChatCompletionMessageParam): Encoded {
  return { role: param.role, json: utf8(toJson(param)) };
}

const acknowledgement = encode({ role: "assistant", content: "Noted." });

/** For chat templates that take a user message only at the start or after the assistant's, as Mistral's and Gemma's. */
export function alternate(messages: readonly Encoded[]): Encoded[] {
  const turns: Encoded[] = [];
  for (const message of messages) {
    const last = turns.at(-1);
    if (message.role === "user" && last?.role === "user") turns[turns.length - 1] = join(last, message);
    else if (message.role === "user" && last?.role === "tool") turns.push(acknowledgement, message);
    else turns.push(message);
  }
  return turns;
}

function join(first: Encoded, second: Encoded): Encoded {
  const [a, b] = [decode(first).content, decode(second).content];
  const areText = typeof a === "string" && typeof b === "string";
  return encode({ role: "user", content: areText ? `${a}\n\n${b}` : [...partsOf(a), ...partsOf(b)] });
}

export function decode({ json }: Encoded): ChatCompletionUserMessageParam {
  return JSON.parse(new TextDecoder().decode(json));
}

export function partsOf(content: Content): ChatCompletionContentPart[] {
  return typeof content === "string" ? [{ type: "text", text: content }] : content;
}
