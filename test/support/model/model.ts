import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { type History, readHistory, type Wire } from "./model-history.ts";
import { anthropicFrames, openAiFrames, type Reply, responsesFrames } from "./model-stream.ts";

export type { SeenCall, SeenMessage } from "./model-history.ts";

export type { Wire };

const wireAt: Record<string, Wire> = {
  "/v1/chat/completions": "openai",
  "/v1/responses": "openai-responses",
  "/v1/messages": "anthropic",
};
const framesOf = { openai: openAiFrames, "openai-responses": responsesFrames, anthropic: anthropicFrames };
const providerOf = { openai: "scripted", "openai-responses": "scripted-responses", anthropic: "scripted-anthropic" };

export interface ScriptRequest extends History {
  wire: Wire;
  /** The latest user message that is not `<context>` or `<summary>`. */
  prompt: string;
  /** Assistant messages since the prompt. */
  round: number;
  /** The outputs of the tool results since the last assistant message. */
  results: string[];
  body: Record<string, unknown>;
  headers: IncomingHttpHeaders;
  /** Aborted when the client hangs up before the reply is whole. */
  signal: AbortSignal;
}

export interface FullStep extends Reply {
  /** The pause after each chunk of thinking and text. */
  chunkMs?: number;
  /** Streams thinking and text, then waits for this before the calls and the finish. */
  hold?: Promise<unknown>;
  /** Breaks the connection where the calls and the finish would come. */
  drop?: boolean;
  /** Answers with this HTTP error, whose message is `text`. */
  status?: number;
  headers?: Record<string, string>;
  /** The chunks of the body, in place of the ones that the other fields would give. */
  raw?: (string | Uint8Array)[];
}

export type Step = string | FullStep;
export type Script = (request: ScriptRequest) => Step | Promise<Step>;

export interface ScriptedModel {
  /** The base URL on the Anthropic wire. On the OpenAI wires it is `${url}/v1`. */
  url: string;
  /** For config.yaml. The models are `scripted/test` (Chat Completions), `scripted-responses/test` and `scripted-anthropic/test`. */
  config: { model: string; providers: Record<string, { type: Wire; base_url: string; api_key: string }> };
  script: Script;
  /** By path: JSON that describes the server, as local ones offer. Any other GET gives 404. */
  pages: Record<string, (body: string) => unknown>;
  requests: ScriptRequest[];
  /** Why requests were answered with 400: a history that a real provider refuses, or a script that threw. */
  refusals: string[];
  close(): Promise<void>;
}

export const modelKey = "scripted-model-key";

/** Answers round N of each prompt with step N, and later rounds with the last step. */
export function steps(...list: (Step | Script)[]): Script {
  return (request) => {
    const step = list[Math.min(request.round, list.length - 1)] ?? "";
    return typeof step === "function" ? step(request) : step;
  };
}

/** `wire` picks the default model of `config`. Long runs turn `record` off, which leaves `requests` empty. */
export async function startModel(
  script: Script = () => "Done.",
  { wire = "openai", record = true }: { wire?: Wire; record?: boolean } = {},
): Promise<ScriptedModel> {
  const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, response) => {
    answer(incoming, response).catch((error) => {
      if (response.destroyed) return;
      model.refusals.push(error.message);
      if (response.headersSent) response.destroy();
      else sendError(response, { status: 400, text: error.message });
    });
  });

  async function answer(incoming: IncomingMessage, response: ServerResponse) {
    const page = model.pages[incoming.url?.split("?")[0] ?? ""];
    if (page) return void response.end(JSON.stringify(page(await readText(incoming))));
    if (incoming.method !== "POST") return sendError(response, { status: 404 });
    const hangUp = new AbortController();
    response.on("close", () => response.writableEnded || hangUp.abort());
    const request = readRequest(incoming, await readText(incoming), hangUp.signal);
    if (record) model.requests.push(request);
    const step = await model.script(request);
    await send(response, request, typeof step === "string" ? { text: step } : step);
  }

  await once(server.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const model: ScriptedModel = {
    url,
    config: {
      model: `${providerOf[wire]}/test`,
      providers: {
        scripted: { type: "openai", base_url: `${url}/v1`, api_key: modelKey },
        "scripted-responses": { type: "openai-responses", base_url: `${url}/v1`, api_key: modelKey },
        "scripted-anthropic": { type: "anthropic", base_url: url, api_key: modelKey },
      },
    },
    script,
    pages: {},
    requests: [],
    refusals: [],
    close: () => new Promise((resolve) => server.close(() => resolve()).closeAllConnections()),
  };
  return model;
}

function readRequest({ url, headers }: IncomingMessage, json: string, signal: AbortSignal): ScriptRequest {
  const wire = wireAt[url?.split("?")[0] ?? ""];
  if (!wire) throw new Error(`unknown path ${url}`);
  if (wire === "anthropic" && !headers["anthropic-version"]) throw new Error("anthropic-version header is required");
  const history = readHistory(wire, json, String(headers["anthropic-beta"]));
  const { messages } = history;
  const promptAt = messages.findLastIndex(({ role, text }) => role === "user" && !/^<(context|summary)>/.test(text));
  const replyAt = messages.findLastIndex(({ role }) => role === "assistant");
  return {
    ...history,
    wire,
    prompt: messages[promptAt]?.text ?? "",
    round: messages.slice(promptAt + 1).filter(({ role }) => role === "assistant").length,
    results: messages.slice(replyAt + 1).flatMap(({ role, text }) => (role === "tool" ? [text] : [])),
    headers,
    signal,
  };
}

function sendError(response: ServerResponse, { status = 500, headers, text, raw }: FullStep) {
  const error = { type: status < 500 ? "invalid_request_error" : "api_error", message: text ?? `Scripted ${status}` };
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(raw?.join("") ?? JSON.stringify({ type: "error", error }));
}

async function send(response: ServerResponse, { wire, body, signal }: ScriptRequest, step: FullStep) {
  if (step.status) return sendError(response, step);
  const { head, tail } = step.raw ? { head: step.raw, tail: [] } : framesOf[wire](step, String(body.model));
  response.writeHead(200, { "content-type": "text/event-stream", ...step.headers });
  for (const chunk of head) {
    response.write(chunk);
    if (step.chunkMs) await sleep(step.chunkMs);
    if (signal.aborted) return;
  }
  await step.hold;
  if (step.drop) response.socket?.end();
  else response.end(tail.join(""));
}
