import { EventSourceParserStream } from "eventsource-parser/stream";

export interface ToolCall {
  id: string;
  function: { name: string; arguments: string };
}

export interface Message {
  role: "user" | "assistant" | "tool";
  content: string;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
}

/** Asks at the address that Baton gives every outside agent. The demo's model sends each call in one piece. */
export async function askModel(messages: Message[], onText: (text: string) => Promise<void>): Promise<Message> {
  const { OPENAI_BASE_URL, OPENAI_API_KEY, OPENAI_MODEL } = process.env;
  const response = await fetch(`${OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${OPENAI_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify({ model: OPENAI_MODEL, stream: true, messages }),
  });
  if (!response.ok || !response.body) throw new Error(`The model answered ${response.status}.`);
  const events = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
  const reply: Message = { role: "assistant", content: "" };
  for await (const { data } of events) {
    if (data === "[DONE]") break;
    const { content, tool_calls }: Partial<Message> = JSON.parse(data).choices[0].delta;
    if (content) await onText(content);
    reply.content += content ?? "";
    reply.tool_calls ??= tool_calls;
  }
  return reply;
}
