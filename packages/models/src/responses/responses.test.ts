import OpenAI from "openai";
import { expect, test } from "vitest";
import { events, round, useModel, user } from "../../../../test/support/model/model-client.ts";
import { signatureOf } from "../../../../test/support/model/model-history.ts";

const model = useModel();
const connect = (traits = {}, options = {}) => model.connect("openai-responses", traits, options);

const event = (type: string, fields: object = {}) => ({ type: `response.${type}`, ...fields });
const done = (output_index: number, item: object) => event("output_item.done", { output_index, item });
const completed = event("completed", { response: { status: "completed" } });
const call = (args: unknown) => ({ type: "function_call", call_id: "theirs", name: "bash", arguments: args });
const said = (text: string, phase?: string) => ({ type: "message", phase, content: [{ type: "output_text", text }] });
const thought = (text: string) => ({
  type: "reasoning",
  id: `rs_${text}`,
  summary: [{ type: "summary_text", text }],
  encrypted_content: signatureOf("test", text),
});

test("the request and the reply are those of OpenAI's SDK", async () => {
  model.answer({ thinking: "Let me see", text: "On it", calls: [{ name: "bash", input: { command: "ls" } }] });
  const ours = await connect({ effort: "high", maxOutputTokens: 99 }).ask();
  const sdk = new OpenAI({ baseURL: `${model.server.url}/v1`, apiKey: "a-secret-key" });
  const theirs = await sdk.responses
    .stream({
      model: "test",
      store: false,
      include: ["reasoning.encrypted_content"],
      reasoning: { effort: "high", summary: "auto" },
      max_output_tokens: 99,
      instructions: "Be brief.",
      tools: [
        {
          type: "function",
          name: "bash",
          description: "Runs a command",
          parameters: { type: "object" },
          strict: false,
        },
      ],
      input: [{ type: "message", role: "user", content: [{ type: "input_text", text: "hi" }] }],
    })
    .finalResponse();
  expect(model.server.requests[0]?.body).toEqual(model.last.body);
  expect(theirs).toMatchObject({
    output_text: ours.text,
    output: [{ summary: [{ text: ours.thinking }] }, {}, { arguments: JSON.stringify(ours.calls[0]?.input) }],
    usage: { input_tokens: ours.usage.inputTokens, output_tokens: ours.usage.outputTokens },
  });
});

async function sentBack(items: object[], next = connect({ fingerprint: "same" })) {
  model.answer({ raw: events(...items.map((item, index) => done(index, item)), completed) }, "a");
  const reply = await connect({ fingerprint: "same" }).ask();
  // Another node has only what the log holds.
  await next.ask([user("hi"), ...round(JSON.parse(JSON.stringify(reply))), user("more")]);
  return (model.last.body.input as object[]).slice(1, -1);
}

test("reasoning and phases go back in their places, from any node", async () => {
  const items = [thought("a"), said("One", "commentary"), thought("b"), said("Two", "final_answer"), call("{}")];
  expect(await sentBack(items)).toEqual([
    thought("a"),
    { type: "message", role: "assistant", content: "One", phase: "commentary" },
    thought("b"),
    { type: "message", role: "assistant", content: "Two", phase: "final_answer" },
    { ...call("{}"), call_id: expect.stringMatching(/^\w{9}$/) },
    { type: "function_call_output", call_id: expect.stringMatching(/^\w{9}$/), output: "ok" },
  ]);
});

test.each([
  ["is not encrypted", [{ ...thought("a"), encrypted_content: null }, said("One")], undefined],
  ["leads to nothing", [said("One"), thought("a")], undefined],
  ["another model made", [thought("a"), said("One")], "p/other"],
])("reasoning that %s stays behind", async (_, items, name) => {
  const next = name ? connect({ fingerprint: "same" }, { name }) : undefined;
  expect(await sentBack(items, next)).toEqual([{ type: "message", role: "assistant", content: "One" }]);
});

const argumentsDelta = (fields: object, delta: string) => event("function_call_arguments.delta", { ...fields, delta });

test.each([
  ["only finished items", [done(0, call('{"n":1}')), completed]],
  ["only the final response", [event("completed", { response: { output: [call('{"n":1}')] } })]],
  ["arguments as an object", [done(0, call({ n: 1 })), completed]],
  [
    "a new id in every event",
    [
      event("output_item.added", { output_index: 0, item: { ...call(""), id: "a" } }),
      argumentsDelta({ output_index: 0, item_id: "b" }, '{"n":1}'),
      done(0, { ...call('{"n":1}'), id: "c" }),
      completed,
    ],
  ],
  [
    "no indexes, and unknown events",
    [
      event("output_item.added", { item: { ...call(""), id: "a" } }),
      { type: "keepalive" },
      argumentsDelta({ item_id: "a" }, '{"n":1}'),
      completed,
      "[DONE]",
    ],
  ],
])("a stream with %s gives one call", async (_, list) => {
  model.answer({ raw: events(...list) });
  expect((await connect().ask()).calls).toMatchObject([{ name: "bash", input: { n: 1 } }]);
});

const failed = (code: string) => event("failed", { response: { status: "failed", error: { code, message: "No" } } });

test.each([
  [failed("context_length_exceeded"), "context_overflow"],
  [failed("insufficient_quota"), "model_out_of_credit"],
  [failed("invalid_prompt"), "model_refused"],
  [{ type: "error", code: "usage_limit_reached", message: "No" }, "model_usage_limit"],
  [event("incomplete", { response: { incomplete_details: { reason: "content_filter" } } }), "model_refused"],
])("%j fails at once", async (last, code) => {
  model.answer({ raw: events(done(0, call("{}")), last) }, "asked again");
  await expect(connect().ask()).rejects.toMatchObject({ code });
});

test.each([[[failed("server_error")]], [["[DONE]"]]])("a stream that ends in %j is asked for again", async (last) => {
  model.answer({ raw: events(done(0, said("Half")), ...last) }, "Whole");
  const client = connect();
  await client.ask();
  expect(client.shown.text).toBe("Whole");
});

test.each([
  ["Your organization must be verified to generate reasoning summaries.", "summary"],
  ["Encrypted content is not supported with this model.", "include"],
])("an endpoint that says %j is asked without it", async (text, field) => {
  model.answer({ status: 400, text }, "a");
  await connect().ask();
  expect(model.server.requests.map(({ body }) => JSON.stringify(body).includes(`"${field}"`))).toEqual([true, false]);
});

test("reasoning that can't be decrypted, as after a change of account, is dropped", async () => {
  model.answer(
    { thinking: "Hm", text: "a" },
    { status: 400, text: "The encrypted content could not be verified." },
    "b",
  );
  const client = connect();
  await client.ask([user("hi"), ...round(await client.ask()), user("more")]);
  expect(model.last.messages[1]).toMatchObject({ text: "a", thinking: "" });
});
