import { expect, test } from "vitest";
import { events, round, useModel, user } from "../../../../test/support/model/model-client.ts";

const model = useModel();

const chunk = (delta: object, finish_reason?: string) => ({ choices: [{ delta, finish_reason }] });
const stream = (...deltas: object[]) => ({
  raw: events(...deltas.map((it) => chunk(it)), chunk({}, "stop"), "[DONE]"),
});
const part = (fields: object, name?: string | null, input?: unknown) => ({
  tool_calls: [{ ...fields, function: { name, arguments: input } }],
});
const [a, b] = [
  { name: "read", input: { n: 1 }, problem: "" },
  { name: "read", input: { n: 2 }, problem: "" },
];
const [one, two] = ['{"n":1}', '{"n":2}'];

test.each([
  ["no index", [part({ id: "a" }, "read", one), part({ id: "b" }, "read", '{"n"'), part({}, null, ":2}")], [a, b]],
  ["no id, then a null one", [part({ index: 0 }, "read", ""), part({ index: 0, id: null }, null, one)], [a]],
  ["the name in every part", [part({ index: 0 }, "read", '{"n"'), part({ index: 0 }, "read", ":1}")], [a]],
  [
    "a new id in every part",
    [part({ index: 0, id: "a" }, "read", '{"n"'), part({ index: 0, id: "b" }, "", ":1}")],
    [a],
  ],
  ["one index for all", [part({ index: 0, id: "a" }, "read", one), part({ index: 0, id: "b" }, "read", two)], [a, b]],
  ["one id for all", [part({ id: "a" }, "read", one), part({ id: "a" }, "read", two)], [a, b]],
  [
    "parts interleaved",
    [part({ index: 0 }, "read"), part({ index: 1 }, "read", two), part({ index: 0 }, null, one)],
    [a, b],
  ],
  ["arguments as an object", [part({ index: 0 }, "read", { n: 1 })], [a]],
  ["no arguments", [part({ index: 0 }, "list", "")], [{ name: "list", input: {}, problem: "" }]],
])("calls with %s, finished by stop", async (_, deltas, calls) => {
  model.answer(stream(...deltas));
  expect((await model.connect("openai").ask()).calls).toMatchObject(calls);
});

test("chunks without choices carry the usage", async () => {
  const usage = { prompt_tokens: 9, completion_tokens: 2, prompt_cache_hit_tokens: 4 };
  model.answer({ raw: events({ choices: [] }, chunk({ content: "a" }, "stop"), { choices: [], usage }, "[DONE]") });
  const reply = await model.connect("openai").ask();
  expect(reply).toMatchObject({ text: "a", usage: { inputTokens: 9, outputTokens: 2, cacheReadTokens: 4 } });
});

const whole = events(chunk({ content: "é🙂" }, "stop")).join("");
test.each([
  [
    "a byte at a time, with CRLF",
    { raw: Array.from(Buffer.from(whole.replaceAll("\n", "\r\n")), (byte) => Uint8Array.of(byte)) },
  ],
  ["without its last blank line", { raw: [whole.trim()] }],
  ["broken after the finish", { raw: [whole], drop: true }],
  ["left open after [DONE]", { raw: [whole, ...events("[DONE]")], hold: new Promise(() => {}) }],
])("a stream %s is a reply", async (_, step) => {
  model.answer(step, "retried");
  expect((await model.connect("openai").ask()).text).toBe("é🙂");
});

test.each([
  ["ends before any finish", events(chunk({ content: "half" }))],
  ["holds broken JSON", events(chunk({ content: "half" }), '{"choi', "[DONE]")],
  ["is empty", []],
])("a stream that %s is retried", async (_, raw) => {
  model.answer({ raw }, "retried");
  const client = model.connect("openai");
  await client.ask();
  expect(client.shown.text).toBe("retried");
});

async function sentBack(...deltas: object[]) {
  model.answer(stream(...deltas), "a");
  const client = model.connect("openai");
  await client.ask([user("hi"), ...round(await client.ask())]);
  return { thinking: client.shown.thinking, message: (model.last.body.messages as object[])[2] };
}
const read = part({ id: "theirs" }, "read", one);
const detail = (fields: object) => ({ type: "reasoning.text", format: "anthropic-claude-v1", index: 0, ...fields });
const details = (...list: object[]) => ({ reasoning_details: list });

test.each(["reasoning", "reasoning_content"])("%s is shown, and goes back in that field", async (field) => {
  const { thinking, message } = await sentBack({ [field]: "Hm" }, { [field]: "m" }, read);
  expect(thinking).toBe("Hmm");
  expect(message).toEqual({ role: "assistant", content: null, tool_calls: expect.anything(), [field]: "Hmm" });
});

test("reasoning_details go back whole, but not unsigned", async () => {
  const pieces = [details(detail({ text: "Hm" })), details(detail({ text: "m" }))];
  expect(await sentBack(...pieces, details(detail({ signature: "s" })), read)).toMatchObject({
    thinking: "Hmm",
    message: details(detail({ text: "Hmm", signature: "s" })),
  });
  expect((await sentBack(...pieces, read)).message).not.toHaveProperty("reasoning_details");
});

test("content in parts is read, and its thinking goes back as a part", async () => {
  const thought = (text: string) => ({ type: "thinking", thinking: [{ type: "text", text }] });
  const said = { type: "text", text: "So" };
  const deltas = [
    { content: [thought("Hm")] },
    { content: [thought("m"), said, { type: "reference" }] },
    { content: "." },
  ];
  expect(await sentBack(...deltas)).toEqual({
    thinking: "Hmm",
    message: { role: "assistant", content: [thought("Hmm"), { type: "text", text: "So." }] },
  });
});

test.each([
  ["anthropic/claude-sonnet-5.6", ["system", "user", "tool"]],
  ["openai/gpt-6.1-sol", []],
])("cache breakpoints for %s", async (id, roles) => {
  model.answer("a");
  const calls = [{ ...a, opaque: "" }];
  await model
    .connect("openai", {}, { name: `p/${id}` })
    .ask([user("hi"), ...round({ text: "b" }), user("c"), ...round({ calls })]);
  const messages = model.last.body.messages as { role: string }[];
  const marked = messages.filter((message) => JSON.stringify(message).includes('"cache_control":{"type":"ephemeral"}'));
  expect(marked.map(({ role }) => role)).toEqual(roles);
});

test("a call's signature stays with it under Baton's id", async () => {
  const extra_content = { google: { thought_signature: "s" } };
  const encrypted = { type: "reasoning.encrypted", data: "x", id: "theirs" };
  const { message } = await sentBack(details(encrypted), part({ id: "theirs", extra_content }, "read", one));
  const id = model.last.messages.find((it) => it.role === "tool")?.callId;
  expect(id).toMatch(/^\w{9}$/);
  expect(message).toMatchObject({ ...details({ ...encrypted, id }), tool_calls: [{ id, extra_content }] });
});

test.each([
  ["To use function tools, use /v1/responses or set reasoning_effort to 'none'.", /"reasoning_effort":"none"/],
  ["Unrecognized request argument supplied: reasoning_effort", /^(?!.*reasoning_effort)/],
  ["'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", /"max_completion_tokens":99/],
  ["Unknown parameter: 'stream_options'.", /^(?!.*stream_options)/],
  ["Conversation roles must alternate user/assistant", /"hi\\n\\n<context>".*"tool".*"Noted."},{"role":"user"/],
  ["The `reasoning_content` in the thinking mode must be passed back to the API.", /"reasoning_content":""/],
  ["Function call is missing a thought_signature in functionCall parts.", /skip_thought_signature_validator/],
])("an endpoint that says %j is asked its way from then on", async (refusal, repaired) => {
  model.answer({ status: 400, text: refusal }, "a");
  const client = model.connect("openai", { thinking: true, maxOutputTokens: 99 });
  const messages = [user("hi"), user("<context>"), ...round({ calls: [{ ...a, opaque: "" }] }), user("steer")];
  await client.ask(messages);
  await client.ask(messages);
  expect(model.server.requests.map(({ body }) => repaired.test(JSON.stringify(body)))).toEqual([false, true, true]);
});

test.each(["error", "insufficient_system_resource", "aborted"])(
  "a reply that ends in %s is asked for again",
  async (reason) => {
    model.answer({ raw: events(chunk({ content: "Half" }), chunk({}, reason), "[DONE]") }, "Whole");
    expect((await model.connect("openai").ask()).text).toBe("Whole");
  },
);
