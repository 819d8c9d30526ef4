import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { afterAll, expect, test } from "vitest";
import { modelKey, startModel, steps } from "./model.ts";

const model = await startModel();
afterAll(() => model.close());

const reply = { thinking: "Let me see", text: "On it", calls: [{ name: "bash", input: { command: "ls" } }] };
const hi = { role: "user", content: "hi" } as const;

test("OpenAI's SDK reads its stream", async () => {
  model.script = () => reply;
  const sdk = new OpenAI({ baseURL: `${model.url}/v1`, apiKey: modelKey });
  const { choices } = await sdk.chat.completions.stream({ model: "test", messages: [hi] }).finalChatCompletion();
  expect(choices[0]?.message).toMatchObject({
    content: "On it",
    tool_calls: [{ function: { name: "bash", arguments: '{"command":"ls"}' } }],
  });
});

test("Anthropic's SDK reads its stream", async () => {
  model.script = () => reply;
  const sdk = new Anthropic({ baseURL: model.url, apiKey: modelKey });
  const { content } = await sdk.messages.stream({ model: "test", max_tokens: 9, messages: [hi] }).finalMessage();
  expect(content).toMatchObject([{ thinking: "Let me see" }, { text: "On it" }, reply.calls[0]]);
});

async function post(path: string, messages: unknown[]) {
  const body = JSON.stringify({ model: "test", stream: true, max_tokens: 9, messages });
  const response = await fetch(model.url + path, { method: "POST", headers: { "anthropic-version": "1" }, body });
  return { status: response.status, text: await response.text() };
}

const calling = (id: string) => ({
  role: "assistant",
  tool_calls: [{ id, type: "function", function: { name: "bash", arguments: "{}" } }],
});
const result = (id: string, content = "ok") => ({ role: "tool", tool_call_id: id, content });
const said = (...content: object[]) => ({ role: "assistant", content });
const text = (text: string, more = {}) => ({ type: "text", text, ...more });
const [chat, messages] = ["/v1/chat/completions", "/v1/messages"];

test("context and summaries are not prompts", async () => {
  model.script = steps("first", ({ prompt, results }) => `${prompt}:${results}`);
  const aside = (content: string) => ({ role: "user", content });
  const answer = await post(chat, [aside("<summary>"), hi, calling("a"), result("a"), aside("<context>")]);
  expect(answer.text).toContain('"hi:ok"');
});

test.each([
  ["without a result", chat, [hi, calling("a"), hi]],
  ["answers no open call", chat, [hi, calling("a"), result("a"), result("a")]],
  ["duplicate call id", chat, [hi, calling("a"), result("a"), calling("a"), result("a")]],
  ["illegal call id", chat, [hi, calling("bash:0"), result("bash:0")]],
  ["is empty", chat, [hi, calling("a"), result("a", "")]],
  ["lone surrogate", chat, [{ role: "user", content: "\ud83d" }]],
  ["non-whitespace", messages, [hi, said(text(" ")), hi]],
  ["must alternate", messages, [hi, hi]],
  ["must not end with", messages, [hi, said(text("a"))]],
  ["signature", messages, [hi, said({ type: "thinking", thinking: "t", signature: "s" }, text("a")), hi]],
  [
    "at most 4",
    messages,
    [{ role: "user", content: Array(5).fill(text("a", { cache_control: { type: "ephemeral" } })) }],
  ],
])("it refuses a history: %s", async (refusal, path, history) => {
  expect((await post(path, history)).status).toBe(400);
  expect(model.refusals.splice(0)).toEqual([expect.stringContaining(refusal)]);
});
