import { text } from "node:stream/consumers";
import { limits } from "@baton/protocol";
import { type Dispatcher, request } from "undici";
import { isObject, parseJson } from "../json.ts";

/** What the machine that has a provider's address can find out about one of its models. */
export interface ServerFacts {
  contextWindow?: number;
  /** Ollama drops the start of a history that is too long, and reports no error. */
  truncates?: boolean;
  /** It runs on the user's own hardware. */
  isFree?: boolean;
  /** The provider's name in the price list. */
  catalogProvider?: string;
}

export interface Server {
  baseUrl: string;
  headers: Record<string, string>;
  dispatcher: Pick<Dispatcher, "dispatch">;
}

type Json = Record<string, unknown>;

/** Rejects if the server can't be reached. A server that answers but tells nothing gives no facts. */
export async function askServer(server: Server, id: string): Promise<ServerFacts> {
  // What isn't part of OpenAI's API lies beside /v1.
  const root = server.baseUrl.replace(/\/v1$/, "");
  const call = (url: string, body?: object): Promise<Json> => callServer(server, url, body);

  // vLLM, OpenRouter, Groq and Mistral, in this order.
  const listed = find((await call(`${server.baseUrl}/models`)).data, id);
  const stated = listed.max_model_len ?? listed.context_length ?? listed.context_window ?? listed.max_context_length;
  if (tokens(stated)) return { contextWindow: tokens(stated) };

  if (Array.isArray((await call(`${root}/api/ps`)).models)) {
    // Ollama settles a model's window as it loads it, which a request without a prompt makes it do.
    await call(`${root}/api/generate`, { model: id });
    const contextWindow = tokens(find((await call(`${root}/api/ps`)).models, id).context_length);
    return { contextWindow, truncates: true, isFree: contextWindow !== undefined };
  }

  const llamaCpp = (await call(`${root}/props?model=${encodeURIComponent(id)}`)).default_generation_settings;
  if (isObject(llamaCpp)) return { contextWindow: tokens(llamaCpp.n_ctx), isFree: true };

  const lmStudio = find((await call(`${root}/api/v0/models`)).data, id);
  return lmStudio.state ? { contextWindow: tokens(lmStudio.loaded_context_length), isFree: true } : {};
}

/** GET, or with a body POST. Anything but a JSON object with status 200 gives an empty one. */
export async function callServer({ dispatcher, headers }: Server, url: string, body?: object): Promise<Json> {
  const timeoutMs = body ? limits.modelFacts.loadMs : limits.modelFacts.answerMs;
  const response = await request(url, {
    dispatcher: dispatcher as Dispatcher,
    method: body ? "POST" : "GET",
    headers: body ? { ...headers, "content-type": "application/json" } : headers,
    body: body && JSON.stringify(body),
    headersTimeout: timeoutMs,
    signal: AbortSignal.timeout(timeoutMs),
  });
  const json = parseJson(await text(response.body));
  if (response.statusCode > 501) throw new Error(`${url} answered ${response.statusCode}`);
  return response.statusCode === 200 && isObject(json) ? json : {};
}

/** Ollama ignores case, and adds the tag `latest` to a name that has none. */
function find(list: unknown, id: string): Json {
  const names = [id.toLowerCase(), `${id.toLowerCase()}:latest`];
  const models = Array.isArray(list) ? list.filter(isObject) : [];
  return models.find((model) => names.includes(String(model.id ?? model.name).toLowerCase())) ?? {};
}

function tokens(value: unknown): number | undefined {
  return Number.isInteger(value) && Number(value) > 0 ? Number(value) : undefined;
}
