import type { Provider } from "@baton/protocol";
import { expect, test, vi } from "vitest";
import type { Server } from "./facts/ask-server.ts";
import { Meter } from "./meter.ts";

vi.mock("./facts/ask-server.ts", () => ({ askServer: async () => ({}) }));

/** A dollar for each token in, and a hundred for each token out. */
const provider = { fingerprint: "meter", prices: { m: { input: 1e6, output: 1e8 } } } as unknown as Provider;
const events = (...all: object[]) => all.map((event) => `data: ${JSON.stringify(event)}\n\n`).join("");
const [chat, messages] = [
  { prompt_tokens: 7, completion_tokens: 2 },
  { input_tokens: 7, output_tokens: 2 },
];
const started = { type: "message_start", message: { usage: { input_tokens: 7, output_tokens: 1 } } };

test.each([
  ["/chat/completions", events({ choices: [], usage: chat }), 207],
  ["/chat/completions", JSON.stringify({ choices: [{ message: {}, finish_reason: "stop" }], usage: chat }), 207],
  ["/responses", events({ type: "response.completed", response: { usage: messages } }), 207],
  ["/responses/compact", JSON.stringify({ output: [], usage: messages }), 207],
  ["/v1/messages", events(started, { type: "message_delta", delta: {}, usage: { output_tokens: 2 } }), 207],
  ["/v1/messages", JSON.stringify({ usage: messages }), 207],
  ["/v1/messages", JSON.stringify({ usage: { ...messages, cache_read_input_tokens: 3 } }), 210],
  ["/v1/messages/count_tokens", JSON.stringify({ input_tokens: 7 }), undefined],
  // With no usage, four characters count as a token.
  ["/chat/completions", events({ choices: [{ delta: { content: "12345678" } }] }), 204],
])("a reply from %s is priced (%#)", async (path, reply, expected) => {
  const meter = new Meter(path);
  for (const byte of Buffer.from(reply)) meter.add(Buffer.of(byte));
  const server = { baseUrl: "http://127.0.0.1:1", headers: {} } as Server;
  expect(await meter.costUsd(Buffer.from('{"model":"m"}   '), provider, server)).toBe(expected);
});
