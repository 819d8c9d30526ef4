import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { afterAll, expect, test } from "vitest";
import { modelKey, startModel, steps } from "./model.ts";
import { signatureOf } from "./model-history.ts";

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

test("OpenAI's SDK reads its Responses stream, and can send the output back", async () => {
  model.script = steps(reply, "Done.");
  const sdk = new OpenAI({ baseURL: `${model.url}/v1`, apiKey: modelKey });
  const ask = (input: unknown[]) => sdk.responses.stream({ model: "test", store: false, input: input as [] });
  const { output } = await ask([hi]).finalResponse();
  expect(output).toMatchObject([
    { type: "reasoning", summary: [{ text: "Let me see" }] },
    { type: "message", content: [{ text: "On it" }] },
    { type: "function_call", name: "bash", arguments: '{"command":"ls"}' },
  ]);
  const { call_id } = output[2] as { call_id: string };
  const next = await ask([hi, ...output, { type: "function_call_output", call_id, output: "ok" }]).finalResponse();
  expect(next.output_text).toBe("Done.");
});

test("Anthropic's SDK reads its stream", async () => {
  model.script = () => reply;
  const sdk = new Anthropic({ baseURL: model.url, apiKey: modelKey });
  const { content } = await sdk.messages.stream({ model: "test", max_tokens: 9, messages: [hi] }).finalMessage();
  expect(content).toMatchObject([{ thinking: "Let me see" }, { text: "On it" }, reply.calls[0]]);
});

async function post(path: string, messages: unknown[]) {
  const fields = path === responses ? { store: false, input: messages } : { max_tokens: 9, messages };
  const body = JSON.stringify({ model: "test", stream: true, ...fields });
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
const [chat, responses, messages] = ["/v1/chat/completions", "/v1/responses", "/v1/messages"];
const reasoning = (encrypted_content?: string) => ({ type: "reasoning", id: "rs_1", summary: [], encrypted_content });
const answered = { role: "assistant", content: "a" };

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
  ["without a result", responses, [hi, { type: "function_call", call_id: "a", name: "bash", arguments: "{}" }, hi]],
  ["not persisted", responses, [hi, reasoning(), answered, hi]],
  ["encrypted content", responses, [hi, reasoning("another's"), answered, hi]],
  ["required following item", responses, [hi, reasoning(signatureOf("test", "")), hi]],
  ["can't hold input_text", responses, [hi, said({ type: "input_text", text: "a" }), hi]],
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
