import { randomUUID } from "node:crypto";
import { createModel, type ModelOptions } from "@baton/models";
import type { Attachment, Message, ModelReply, ModelRequest, ProviderTraits, Retry } from "@baton/protocol";
import { afterAll, afterEach, beforeAll, expect } from "vitest";
import { type ScriptedModel, type Step, startModel, type Wire } from "./model.ts";

export const wires = ["openai", "openai-responses", "anthropic"] as const;

export const user = (text: string, images: Attachment[] = []): Message => ({ role: "user", text, images });

let minted = 0;

/** The messages that a reply adds to a history: itself, and one result for each call. */
export function round(reply: Partial<ModelReply>, output = "ok", images: Attachment[] = []): Message[] {
  const { text = "", thinking = "", opaque = "" } = reply;
  const calls = (reply.calls ?? []).map((call) => ({ ...call, callId: `c${String(++minted).padStart(8, "0")}` }));
  const results = calls.map(({ callId }): Message => ({ role: "tool", callId, output, isError: false, images }));
  return [{ role: "assistant", text, thinking, opaque, calls }, ...results];
}

/** Server-sent events with these values as their data. */
export function events(...values: unknown[]) {
  return values.map((value) => `data: ${typeof value === "string" ? value : JSON.stringify(value)}\n\n`);
}

/** One scripted model for a test file, and clients of it. A test fails if the model refused one of its requests. */
export function useModel() {
  let server: ScriptedModel;
  beforeAll(async () => {
    server = await startModel();
  });
  afterEach(() => {
    server.requests.length = 0;
    server.pages = {};
    expect(server.refusals.splice(0)).toEqual([]);
  });
  afterAll(() => server.close());

  function connect(wire: Wire, traits: Partial<ProviderTraits> = {}, options: Partial<ModelOptions> = {}) {
    const model = createModel({
      name: "p/test",
      traits: { type: wire, fingerprint: randomUUID(), official: false, prices: {}, ...traits },
      baseUrl: wire === "anthropic" ? server.url : `${server.url}/v1`,
      headers: { authorization: "Bearer a-secret-key" },
      keySetting: "the environment variable MY_KEY",
      ...options,
    });
    const client = {
      contextWindow: () => model.contextWindow(new AbortController().signal),
      /** What a watcher would show. */
      shown: { text: "", thinking: "" },
      retries: [] as Retry[],
      ask: (messages: Message[] = [user("hi")], request: Partial<ModelRequest> = {}) =>
        model.reply({
          system: "Be brief.",
          messages,
          tools: [{ name: "bash", description: "Runs a command", parameters: { type: "object" } }],
          signal: new AbortController().signal,
          loadImage: async ({ chunks }) => Buffer.from(chunks.join(""), "base64"),
          onText: (text) => (client.shown.text += text),
          onThinking: (text) => (client.shown.thinking += text),
          onRetry: (retry) => {
            client.retries.push(retry);
            client.shown = { text: "", thinking: "" };
          },
          ...request,
        }),
    };
    return client;
  }

  return {
    connect,
    /** Answers the next requests in order, and later ones with the last step. */
    answer(...list: Step[]) {
      server.script = () => (list.length > 1 ? list.shift() : list[0]) ?? "";
    },
    get server() {
      return server;
    },
    get last() {
      const request = server.requests.at(-1);
      if (!request) throw new Error("The model got no request");
      return request;
    },
  };
}
