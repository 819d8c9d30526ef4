import type { IncomingMessage, ServerResponse } from "node:http";
import { serverFacts } from "@baton/models";
import {
  BatonError,
  limits,
  messageOf,
  type Provider,
  providerAuthHeaders,
  providerPaths,
  routes,
} from "@baton/protocol";
import pTimeout from "p-timeout";
import { type Dispatcher, EnvHttpProxyAgent } from "undici";
import { readBody, sendJson } from "../http/bodies.ts";

const requestHeaders = /^(accept|content-(type|encoding)|anthropic-(version|beta)|openai-beta)$/;
const responseHeaders = /^(content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id)$/;

/**
 * A key is good for more than replies, so only these paths are passed on. Outside agents choose their own API, so
 * a provider of either OpenAI type gets both.
 */
const openAiPaths = [providerPaths.openai, providerPaths["openai-responses"], "/responses/compact"];
const relayedPaths: Record<Provider["type"], string[]> = {
  anthropic: [providerPaths.anthropic, "/v1/messages/count_tokens"],
  openai: openAiPaths,
  "openai-responses": openAiPaths,
};

function pick(headers: Record<string, string | string[] | undefined>, names: RegExp): Record<string, string> {
  return Object.fromEntries(
    Object.entries(headers)
      .filter(([name]) => names.test(name))
      .map(([name, value]) => [name, String(value)]),
  );
}

/** Lets nodes call the coordinator's providers: it adds the key and pipes bytes. */
export class Relay {
  readonly #providers: Record<string, Provider>;
  /** The node keeps the timeouts, and hanging up ends the request here. */
  readonly #dispatcher: Dispatcher = new EnvHttpProxyAgent({ httpProxy: "", headersTimeout: 0, bodyTimeout: 0 });

  constructor(providers: Record<string, Provider>) {
    this.#providers = providers;
  }

  async serve(path: string, request: IncomingMessage, response: ServerResponse, signal: AbortSignal): Promise<void> {
    const [name = "", provider] =
      Object.entries(this.#providers).find(([name]) => path.startsWith(`${routes.relay(name)}/`)) ?? [];
    const subpath = path.slice(routes.relay(name).length);
    if (!provider || !(subpath === routes.relayedFacts || relayedPaths[provider.type].includes(subpath)))
      throw new BatonError("not_found", "The coordinator has no such provider.");
    const body = await readBody(request, limits.maxMessageBytes);
    const server = { baseUrl: provider.baseUrl, headers: providerAuthHeaders(provider), dispatcher: this.#dispatcher };
    try {
      if (subpath === routes.relayedFacts) {
        return sendJson(response, 200, await serverFacts(server, String(JSON.parse(body.toString()).model)));
      }
      const { origin, pathname } = new URL(provider.baseUrl + subpath);
      const headers = { ...pick(request.headers, requestHeaders), ...server.headers };
      await this.#dispatcher.stream({ origin, path: pathname, method: "POST", headers, body, signal }, (reply) =>
        response.writeHead(reply.statusCode, { ...pick(reply.headers, responseHeaders), "x-accel-buffering": "no" }),
      );
    } catch (error) {
      if (response.headersSent) response.destroy();
      else
        sendJson(response, 502, {
          error: { message: `The coordinator can't reach the provider ${name}: ${messageOf(error)}` },
        });
    }
  }

  async close(): Promise<void> {
    await pTimeout(this.#dispatcher.close(), { milliseconds: limits.relayGraceMs, message: false });
    await this.#dispatcher.destroy();
  }
}
