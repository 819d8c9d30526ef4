import { expect, test } from "vitest";
import { events, useModel } from "../../../test/support/model/model-client.ts";

const model = useModel();
const json = '{"name": "bash", "arguments": {"command": "ls"}}';
const realCall = { calls: [{ name: "bash", input: { command: "ls" } }] };

test.each([
  json,
  `I will look.\n\`\`\`json\n${JSON.stringify(JSON.parse(json), null, 2)}\n\`\`\``,
  '{"type": "function", "name": "bash", "parameters": {"command": "ls"}}',
  `${json}\n${json}`,
  `<tool_call>\n${json}\n</tool_call>`,
  "Looking.\n<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
  `[TOOL_CALLS][${json}]`,
  '[TOOL_CALLS]bash[ARGS]{"command": "ls"}',
  "```tool_code\nbash(command='ls')\n```",
])("a call written as text is never taken, and the model is told: %j", async (text) => {
  model.answer(text, realCall);
  const client = model.connect("openai");
  expect(await client.ask()).toMatchObject({ text: "", ...realCall });
  expect(model.last.messages.slice(1)).toMatchObject([{ text }, { text: expect.stringContaining("nothing ran") }]);
  expect(client.shown.text).toBe("");
});

test.each([
  `A call looks like this:\n${json}\nThe server parses it.`,
  '{"name": "another_tool", "arguments": {}}',
  '{"name": "bash", "version": "5.2"}',
  '{"name": "bash", "description": "Runs a command", "parameters": {}}',
  "Qwen puts `<tool_call>` around a call to `bash`",
])("an answer that only resembles a call stands: %j", async (text) => {
  model.answer(text, "asked again");
  expect((await model.connect("openai").ask()).text).toBe(text);
});

const malformed = { raw: events({ choices: [{ finish_reason: "function_call_filter: MALFORMED_FUNCTION_CALL" }] }) };

test.each([
  [json, /as text.*--jinja/],
  ["", /an empty reply/],
  [malformed, /MALFORMED_FUNCTION_CALL/],
])("a model that keeps sending %j fails with the cause", async (step, message) => {
  model.answer(step);
  const asked = model.connect("openai").ask();
  await expect(asked).rejects.toMatchObject({ code: "model_refused", message: expect.stringMatching(message) });
  expect(model.server.requests).toHaveLength(3);
});

test("a reply that spent its whole limit on thinking is not asked for again", async () => {
  model.answer({ thinking: "Hm", cutOff: true }, "asked again");
  expect(await model.connect("openai").ask()).toMatchObject({ text: "", cutOff: true });
});
