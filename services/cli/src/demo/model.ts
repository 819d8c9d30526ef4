import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { nextReply } from "./task.ts";

/** The pace of a model that a person can read along with. */
const pauseMs = { firstWord: 300, word: 35 };

async function answer(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { messages } = (await json(request)) as { messages: { role: string; content: string }[] };
  const { text, call } = nextReply(messages.filter(({ role }) => role === "tool").map(({ content }) => content));
  const send = (delta: object, finish: string | null = null): void => {
    response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason: finish }] })}\n\n`);
  };
  response.writeHead(200, { "content-type": "text/event-stream" });
  await sleep(pauseMs.firstWord);
  for (const content of text.match(/\S+\s*/g) ?? []) {
    send({ content });
    await sleep(pauseMs.word);
  }
  if (call) {
    const details = { name: call.name, arguments: JSON.stringify(call.input) };
    send({ tool_calls: [{ index: 0, id: "call", type: "function", function: details }] });
  }
  send({}, call ? "tool_calls" : "stop");
  response.end("data: [DONE]\n\n");
}

/** Serves the script as an OpenAI-compatible server does, for as long as this process lives. Resolves to its URL. */
export async function startScriptedModel(): Promise<string> {
  const server = createServer((request, response) => answer(request, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1`;
}
