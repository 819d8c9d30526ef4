import { calcPrice } from "@pydantic/genai-prices";
import { Agent, type Dispatcher } from "undici";
import { afterAll, expect, test } from "vitest";
import { events, useModel, user } from "../../../../test/support/model/model-client.ts";
import { vendors } from "../../../config/src/presets.ts";
import { catalogEntry, newerModels } from "./catalog.ts";

const model = useModel();

/** Sends every request to the scripted model, whatever its address. */
const dispatcher = new Agent().compose((dispatch) => (options, handler) => {
  const path = options.path.replace(/^\/api\/v1/, "/v1");
  return dispatch({ ...options, origin: model.server.url, path }, handler);
}) as Dispatcher;
afterAll(() => dispatcher.close());

const usage = { inputTokens: 100_000, cacheReadTokens: 80_000, cacheWriteTokens: 10_000, outputTokens: 1000 };

test.each([
  ["anthropic", "https://api.anthropic.com", "claude-sonnet-5-6", 1_000_000, 0.063],
  ["anthropic", "https://api.anthropic.com", "claude-haiku-4-5-20251001", 200_000, 0.0355],
  ["anthropic", "https://gateway.test", "claude-sonnet-5-5", 1_000_000, 0.063],
  ["openai-responses", "https://api.openai.com/v1", "gpt-6.1-terra", 922_000, 0.0315],
  ["openai-responses", "https://api.openai.com/v1", "gpt-6.1-sol", 922_000, 0.063],
  ["openai", "https://api.openai.com/v1", "gpt-5", 272_000, 0.045],
] as const)("%s at %s knows %s", async (wire, baseUrl, id, window, costUsd) => {
  model.answer({ text: "a", usage });
  const client = model.connect(wire, {}, { name: `p/${id}`, baseUrl, dispatcher });
  expect(await client.contextWindow()).toBe(window);
  expect((await client.ask()).usage.costUsd).toBeCloseTo(costUsd, 6);
});

test("a long prompt is priced at its tier", () => {
  const tokens = { inputTokens: 300_000, outputTokens: 1000, cacheReadTokens: 0, cacheWriteTokens: 0 };
  expect(catalogEntry("openai", "gpt-6.1-terra")?.costUsd(tokens)).toBeCloseTo(0.6075, 6);
});

test("the config comes before the price list", async () => {
  model.answer("a");
  const traits = { contextWindow: 5000, prices: { "gpt-5": { input: 1e4, output: 0 } } };
  const client = model.connect("openai", traits, { name: "p/gpt-5" });
  expect([await client.contextWindow(), (await client.ask()).usage.costUsd]).toEqual([5000, 1]);
});

test("each default model has a price, and none is listed twice", () => {
  for (const [name, { defaultModel }] of Object.entries(vendors))
    expect(catalogEntry(name, defaultModel)).toBeDefined();
  for (const [providerId, models] of Object.entries(newerModels))
    for (const id of Object.keys(models)) expect(calcPrice({}, id, { providerId }), id).toBeNull();
});

test.each([
  [{ cost: 0.25 }, 0.25],
  [{ cost: 0.25, is_byok: true, cost_details: { upstream_inference_cost: 1 } }, 1.25],
])("OpenRouter's own bill %j and window are taken", async (bill, costUsd) => {
  model.server.pages["/v1/models"] = () => ({ data: [{ id: "new/model", context_length: 77_000 }] });
  const choices = [{ delta: { content: "a" }, finish_reason: "stop" }];
  model.answer({ raw: events({ choices, usage: { prompt_tokens: 1, ...bill } }) });
  const client = model.connect(
    "openai",
    {},
    { name: "p/new/model", baseUrl: "https://openrouter.ai/api/v1", dispatcher },
  );
  expect([await client.contextWindow(), (await client.ask()).usage.costUsd]).toEqual([77_000, costUsd]);
});

test.each([
  ["vLLM", "/v1/models", { data: [{ id: "other" }, { id: "test", max_model_len: 9000 }] }, 9000, undefined],
  ["llama.cpp", "/props", { default_generation_settings: { n_ctx: 9000 } }, 9000, 0],
  ["LM Studio", "/api/v0/models", { data: [{ id: "test", state: "loaded", loaded_context_length: 9000 }] }, 9000, 0],
  ["a server that says nothing", "/v1/models", "rubbish", 128_000, undefined],
])("%s is asked for its window", async (_, path, page, window, costUsd) => {
  model.server.pages[path] = () => page;
  model.answer("a");
  const client = model.connect("openai");
  expect([await client.contextWindow(), (await client.ask()).usage.costUsd]).toEqual([window, costUsd]);
});

/** As Ollama does, it lists a model only once it has been asked to load it. */
function serveAsOllama(context_length: number) {
  const models: object[] = [];
  model.server.pages["/api/ps"] = () => ({ models });
  model.server.pages["/api/generate"] = (body) =>
    models.push({ name: `${JSON.parse(body).model}:latest`, context_length });
}

test("Ollama is sent nothing that it would cut, whatever the config says, until it is restarted", async () => {
  serveAsOllama(4096);
  model.answer({ text: "a", usage: { inputTokens: 5000 } });
  const client = model.connect("openai", { contextWindow: 32_768 });
  const long = [user("word ".repeat(4000))];
  expect(await client.contextWindow()).toBe(4096);
  await expect(client.ask(long)).rejects.toMatchObject({
    code: "context_overflow",
    message: expect.stringMatching(/4,096 tokens.*OLLAMA_CONTEXT_LENGTH=32768/),
  });
  expect(model.server.requests).toEqual([]);

  serveAsOllama(32_768);
  expect((await client.ask(long)).text).toBe("a");
});

test.each([4096, 19])(
  "a count of %i tokens shows that Ollama cut a request that seemed to fit",
  async (inputTokens) => {
    serveAsOllama(4096);
    model.answer({ text: "a", usage: { inputTokens } });
    await expect(model.connect("openai").ask([user("9f ".repeat(2000))])).rejects.toThrow("dropped part");
  },
);
