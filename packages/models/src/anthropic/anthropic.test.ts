import { expect, test } from "vitest";
import { events, round, useModel, user } from "../../../../test/support/model/model-client.ts";
import { signatureOf } from "../../../../test/support/model/model-history.ts";

const model = useModel();
const calls = [{ name: "bash", input: {} }];

function stream(...blocks: object[]) {
  const starts = blocks.map((content_block, index) => ({ type: "content_block_start", index, content_block }));
  return { raw: events(...starts, { type: "message_stop" }) };
}
const signed = (thinking: string) => ({ type: "thinking", thinking, signature: signatureOf("test", thinking) });
const text = (text: string) => ({ type: "text", text });

async function sentBack(...blocks: object[]) {
  model.answer(stream(...blocks), "a");
  const client = model.connect("anthropic");
  await client.ask([user("hi"), ...round(await client.ask()), user("more")]);
  return (model.last.body.messages as { role: string; content: unknown }[]).find(({ role }) => role === "assistant")
    ?.content;
}

test("interleaved, redacted and hidden thinking goes back in its order", async () => {
  const use = { type: "tool_use", name: "bash", input: { a: 1 } };
  const blocks = [signed("one"), text("a"), { type: "redacted_thinking", data: "x" }, text("b"), use, signed(""), use];
  expect(await sentBack(...blocks)).toMatchObject(blocks);
});

test("unsigned and trailing thinking, and blank text, stay behind", async () => {
  expect(await sentBack({ ...signed("cut"), signature: "" }, text("a"), signed("last"), text(" "))).toEqual([
    text("a"),
  ]);
});

test("thinking that is refused after a compaction stays out, and newer thinking goes back", async () => {
  const refusal =
    "messages.1.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.";
  model.answer({ thinking: "old", calls }, { status: 400, text: refusal }, { thinking: "new", calls });
  const client = model.connect("anthropic");
  const messages = [user("<summary>"), ...round(await client.ask())];
  messages.push(...round(await client.ask(messages)));
  await client.ask(messages);
  expect(model.last.messages).toMatchObject([{}, { thinking: "" }, {}, { thinking: "new" }, {}]);
  expect(model.server.requests).toHaveLength(4);
});

test("cache breakpoints end the system prompt, the previous request and this one", async () => {
  model.answer({ calls });
  const client = model.connect("anthropic");
  const reply = await client.ask();
  await client.ask([user("hi"), ...round(reply), ...round(reply)]);
  const { system, messages } = model.last.body as { system: object; messages: object[] };
  const marked = [system, ...messages].map((part) => JSON.stringify(part).includes("cache_control"));
  expect(marked).toEqual([true, false, false, true, false, true]);
});

const adaptive = { type: "adaptive", display: "summarized" };
const budget = { type: "enabled", budget_tokens: 16_000 };
test.each([
  ["claude-sonnet-5-6", {}, adaptive],
  ["claude-opus-5-20260901", {}, adaptive],
  ["anthropic/claude-opus-4.6", {}, adaptive],
  ["claude-haiku-4-5-20251001", {}, budget],
  ["claude-sonnet-4-20250514", {}, budget],
  ["claude-haiku-4-5", { maxOutputTokens: 1024 }, undefined],
  ["claude-3-5-haiku-latest", {}, undefined],
  ["claude-sonnet-5-6", { thinking: false }, { type: "disabled" }],
  ["glm", {}, undefined],
  ["glm", { thinking: true }, budget],
])("thinking for %s with %j", async (id, traits, thinking) => {
  model.answer("a");
  await model.connect("anthropic", traits, { name: `p/${id}` }).ask();
  expect(model.last.body.thinking).toEqual(thinking);
});

test.each([
  ["messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.", budget],
  ['"thinking.type.enabled" is not supported for this model.', undefined],
])("after %j the request goes without thinking", async (refusal, later) => {
  model.answer({ status: 400, text: refusal }, "a");
  const client = model.connect("anthropic", { thinking: true });
  await client.ask([user("hi"), ...round(await client.ask()), user("more")]);
  expect(model.server.requests.map(({ body }) => body.thinking)).toEqual([budget, undefined, later]);
});

test("thinking is turned off in the form that the model asks for", async () => {
  const refusal = 'To turn thinking off on this model, send "thinking": {"type": "between_tools"} instead.';
  model.answer({ status: 400, text: refusal }, "a");
  const client = model.connect("anthropic", { thinking: false });
  await client.ask();
  await client.ask();
  const [disabled, between] = [{ type: "disabled" }, { type: "between_tools" }];
  expect(model.server.requests.map(({ body }) => body.thinking)).toEqual([disabled, between, between]);
});

test("a reply that is refused half way gives its reason, and no call to run", async () => {
  const start = { type: "content_block_start", index: 0, content_block: { type: "tool_use", name: "bash", input: {} } };
  const delta = { stop_reason: "refusal", stop_details: { explanation: "It could do harm." } };
  model.answer({ raw: events(start, { type: "message_delta", delta }, { type: "message_stop" }) });
  await expect(model.connect("anthropic").ask()).rejects.toMatchObject({
    code: "model_refused",
    message: expect.stringContaining("It could do harm"),
  });
});
