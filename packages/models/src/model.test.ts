import { limits } from "@baton/protocol";
import { Agent } from "undici";
import { describe, expect, test, vi } from "vitest";
import { startModel } from "../../../test/support/model/model.ts";
import { events, round, useModel, user, wires } from "../../../test/support/model/model-client.ts";

const model = useModel();
const never = new Promise(() => {});
const now = { "retry-after-ms": "1" };

describe.each(wires)("%s", (wire) => {
  test("a reply streams, and its usage is priced", async () => {
    const calls = [
      { name: "bash", input: { command: "ls" } },
      { name: "list", input: {} },
    ];
    const usage = { inputTokens: 1000, outputTokens: 100, cacheReadTokens: 600, cacheWriteTokens: 300 };
    model.answer({ thinking: "Let me see", text: "On it 🙂", calls, usage });
    const client = model.connect(wire, { prices: { test: { input: 10, output: 50, cacheRead: 1, cacheWrite: 20 } } });
    expect(await client.ask()).toMatchObject({
      thinking: "Let me see",
      text: "On it 🙂",
      calls,
      cutOff: false,
      usage: { ...usage, costUsd: 0.0126 },
    });
    expect(client.shown).toEqual({ thinking: "Let me see", text: "On it 🙂" });
    expect(model.last).toMatchObject({
      system: "Be brief.",
      tools: ["bash"],
      headers: { authorization: "Bearer a-secret-key" },
    });
  });

  test("the cost is unknown if any token has no price", async () => {
    model.answer({ text: "a", usage: { cacheReadTokens: 5 } });
    expect((await model.connect(wire).ask()).usage.costUsd).toBeUndefined();
    expect(
      (await model.connect(wire, { prices: { test: { input: 1, output: 1 } } }).ask()).usage.costUsd,
    ).toBeUndefined();
  });

  const nested = (depth: number) => `${'{"a":'.repeat(depth)}1${"}".repeat(depth)}`;
  test.each([
    ["cut off", '{"path":"a', true, /cut off/],
    ["cut off before they start", "", true, /cut off/],
    ["not JSON", "{'a': 1}", false, /not valid JSON/],
    ["not an object", "[1]", false, /must be a JSON object/],
    ["one level too deep", nested(limits.maxToolInputDepth + 1), false, /nested/],
    ["far too deep", nested(100_000), false, /nested/],
  ])("arguments that are %s are a problem", async (_, input, cutOff, problem) => {
    model.answer({
      calls: [
        { name: "first", input: nested(limits.maxToolInputDepth) },
        { name: "bash", input },
      ],
      cutOff,
    });
    const reply = await model.connect(wire).ask();
    expect(reply).toMatchObject({ cutOff, calls: [{ problem: "" }, { problem: expect.stringMatching(problem) }] });
    expect(reply.calls[1]?.input).toEqual({});
  });

  test("a character split between chunks is passed on whole", async () => {
    model.answer({ text: ["a\ud83d", "\ude42"] });
    const onText = vi.fn();
    await model.connect(wire).ask(undefined, { onText });
    expect(onText.mock.calls).toEqual([["a"], ["🙂"]]);
  });

  test("an interrupt hangs up, and gives no reply", async () => {
    model.answer({ text: "Half", calls: [{ name: "bash", input: {} }], hold: never });
    const stop = new AbortController();
    const asked = model.connect(wire).ask(undefined, { signal: stop.signal, onText: () => stop.abort("stopped") });
    await expect(asked).rejects.toBe("stopped");
    await expect.poll(() => model.last.signal.aborted, { timeout: 30_000 }).toBe(true);
  });

  test("a socket that closes early fails the attempt, and its text is retracted", async () => {
    model.answer({ text: "Wrong", drop: true }, "Right");
    const client = model.connect(wire);
    expect((await client.ask()).text).toBe("Right");
    expect(client).toMatchObject({ shown: { text: "Right" }, retries: [{ attempt: 1 }] });
  });

  test.each([{}, { text: " \n" }, { thinking: "Hm" }])(
    "a reply of only %j is asked for again, and paid for",
    async (empty) => {
      model.answer(empty, "Right");
      const client = model.connect(wire, { prices: { test: { input: 1e4, output: 0 } } });
      expect(await client.ask()).toMatchObject({
        text: "Right",
        usage: { inputTokens: 100, outputTokens: 20, costUsd: 2 },
      });
      expect(client.retries).toMatchObject([{ message: expect.stringContaining("an empty reply") }]);
      expect(model.last.messages.at(-1)?.text).toContain("Your last reply was empty");
    },
  );

  const sentEfforts = () => model.server.requests.map(({ body }) => /effort":"(\w+)/.exec(JSON.stringify(body))?.[1]);

  test("an effort that the model lacks gives way to the nearest, visibly and once", async () => {
    const refusal = (level: string) => ({ status: 400, text: `Unsupported value: '${level}' is not supported.` });
    model.answer(refusal("max"), refusal("xhigh"), "a");
    const client = model.connect(wire, { effort: "max" });
    await client.ask();
    await client.ask();
    expect(sentEfforts()).toEqual(["max", "xhigh", "high", "high"]);
    expect(client.retries.at(-1)?.message).toContain("Going on with the effort high.");
  });

  test("a model that has no efforts is asked without one", async () => {
    model.answer({ status: 400, text: "This model does not support the effort parameter." }, "a");
    await model.connect(wire, { effort: "low" }).ask();
    expect(sentEfforts()).toEqual(["low", undefined]);
  });

  test("an error inside the stream is retried", async () => {
    model.answer({ raw: events({ type: "error", error: { message: "Overloaded" } }) }, "Right");
    const client = model.connect(wire);
    expect((await client.ask()).text).toBe("Right");
    expect(client.retries).toMatchObject([{ message: "p/test failed mid-reply: Overloaded." }]);
  });
});

test("429 is retried when the provider says, with the same request", async () => {
  model.answer({ status: 429, text: "Slow down", headers: { "retry-after": "0.05" } }, "Right");
  const client = model.connect("openai");
  await client.ask();
  expect(client.retries).toEqual([{ attempt: 1, delayMs: 50, message: "p/test answered 429: Slow down." }]);
  expect(model.last.body).toEqual(model.server.requests[0]?.body);
});

test.each([
  "tools.1.custom.input_schema: JSON schema is invalid",
  "Invalid schema for function 'mcp__s__image': In context=(), array schema missing items.",
  "GenerateContentRequest.tools[0].function_declarations[1].parameters.properties[a].items: missing field",
])("after %j the session goes on without that tool, and is told once", async (text) => {
  model.answer({ status: 400, text }, "a");
  const tools = ["bash", "mcp__s__image", "mcp__s__fine"].map((name) => ({ name, description: "", parameters: {} }));
  const client = model.connect("openai");
  const history = [user("hi")];
  for (let turn = 0; turn < 3; turn++) history.push(...round(await client.ask(history, { tools })), user("more"));
  expect(model.server.requests.slice(1).map(({ tools }) => tools)).toEqual(Array(3).fill(["bash", "mcp__s__fine"]));
  expect(client.retries).toMatchObject([{ message: expect.stringContaining("without the tool mcp__s__image") }]);
});

test("an unset key variable is named, and nothing is sent", async () => {
  await expect(model.connect("openai", { unsetKeyEnv: "MY_KEY" }).ask()).rejects.toThrow("MY_KEY is not set");
  expect(model.server.requests).toEqual([]);
});

test("retries are bounded", async () => {
  model.answer({ status: 529, headers: now });
  await expect(model.connect("anthropic").ask()).rejects.toMatchObject({
    code: "model_unavailable",
    message: expect.stringContaining("9 attempts"),
  });
  expect(model.server.requests).toHaveLength(9);
});

test.each([
  [
    { status: 401, text: "Bad key a-secret-key" },
    "model_auth",
    "Bad key [key]. Check the key in the environment variable MY_KEY.",
  ],
  [{ status: 400, text: "prompt is too long: 9 tokens > 8 maximum" }, "context_overflow", "prompt is too long"],
  [{ status: 403, text: "Region not supported" }, "model_refused", "Region not supported. The account may lack"],
  [{ status: 404, text: "no such model" }, "model_refused", "p/test answered 404: no such model."],
  [{ status: 429, headers: { "retry-after": "3600" } }, "model_usage_limit", "again in 3600 s"],
  [{ raw: ["<html>"], headers: { "content-type": "text/html" } }, "model_refused", "Check its base_url"],
  [
    { raw: events({ choices: [{ delta: { content: "Half" }, finish_reason: "content_filter" }] }) },
    "model_refused",
    "declined",
  ],
  [{ raw: events({ choices: [{ finish_reason: "content_filter: RECITATION" }] }) }, "model_refused", "(RECITATION)"],
  [{ text: Array(9).fill("a".repeat(limits.maxReplyChars / 8)), hold: never }, "model_refused", "without end"],
])("a lasting fault fails at once (%#)", async (step, code, message) => {
  model.answer(step);
  await expect(model.connect("openai").ask()).rejects.toMatchObject({
    code,
    message: expect.stringContaining(message),
  });
  expect(model.server.requests).toHaveLength(1);
});

test.each([
  ["silence before the first token", { hold: never }, "0.9 s"],
  ["pings before the first token", { raw: Array(5000).fill(": ping\n\n"), chunkMs: 10 }, "0.9 s"],
  ["empty chunks after it", { text: ["a", ...Array(5000).fill("")], chunkMs: 10 }, "0.3 s"],
])("%s times out", async (_, step, allowed) => {
  model.answer(step);
  const stop = new AbortController();
  const client = model.connect("openai", { stallMs: 300 });
  const asked = client.ask(undefined, { signal: stop.signal, onRetry: ({ message }) => stop.abort(message) });
  await expect(asked).rejects.toContain(`sent nothing for ${allowed}`);
});

test("an endpoint that is down is named and tried again", async () => {
  const gone = await startModel();
  await gone.close();
  const stop = new AbortController();
  const client = model.connect("anthropic", {}, { baseUrl: gone.url });
  const asked = client.ask(undefined, { signal: stop.signal, onRetry: ({ message }) => stop.abort(message) });
  await expect(asked).rejects.toContain(`${gone.url}: connect ECONNREFUSED`);
});

test("requests reuse the connections of the dispatcher they are given", async () => {
  model.answer("a");
  const onConnect = vi.fn();
  const dispatcher = new Agent({ connections: 1 }).on("connect", onConnect);
  const client = model.connect("openai", {}, { dispatcher });
  for (let count = 0; count < 5; count++) await client.ask();
  await dispatcher.close();
  expect(onConnect).toHaveBeenCalledOnce();
});
