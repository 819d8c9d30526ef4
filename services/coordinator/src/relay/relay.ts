import type { IncomingMessage, ServerResponse } from "node:http";
import { PassThrough } from "node:stream";
import { Meter, serverFacts, unpricedModelIn, unpricedProblem } from "@baton/models";
import {
  BatonError,
  limits,
  messageOf,
  type Provider,
  pickHeaders,
  providerAuthHeaders,
  relayed,
  routes,
} from "@baton/protocol";
import pTimeout from "p-timeout";
import { type Dispatcher, EnvHttpProxyAgent } from "undici";
import { readBody, sendJson } from "../http/bodies.ts";
import type { Budgets } from "../registry/budgets.ts";

/** Lets nodes call the coordinator's providers: it adds the key, pipes bytes, and keeps to the budgets. */
export class Relay {
  readonly #providers: Record<string, Provider>;
  readonly #budgets: Budgets;
  /** The node keeps the timeouts, and hanging up ends the request here. */
  readonly #dispatcher: Dispatcher = new EnvHttpProxyAgent({ httpProxy: "", headersTimeout: 0, bodyTimeout: 0 });

  constructor(providers: Record<string, Provider>, budgets: Budgets) {
    this.#budgets = budgets;
    this.#providers = providers;
  }

  async serve(
    nodeId: string,
    path: string,
    request: IncomingMessage,
    response: ServerResponse,
    signal: AbortSignal,
  ): Promise<void> {
    const [name = "", provider] =
      Object.entries(this.#providers).find(([name]) => path.startsWith(`${routes.relay(name)}/`)) ?? [];
    const subpath = path.slice(routes.relay(name).length);
    if (!provider || !(subpath === routes.relayedFacts || relayed.paths[provider.type].includes(subpath)))
      throw new BatonError("not_found", "The coordinator has no such provider.");
    const body = await readBody(request, limits.maxMessageBytes);
    const server = { baseUrl: provider.baseUrl, headers: providerAuthHeaders(provider), dispatcher: this.#dispatcher };
    const isCharged = this.#budgets.isOn && subpath !== routes.relayedFacts;
    const sessionId = String(request.headers[relayed.sessionHeader] ?? "");
    const charge = isCharged ? await this.#budgets.admitRequest(nodeId, sessionId) : undefined;
    const unpriced = isCharged && (await unpricedModelIn(body, provider, server));
    if (unpriced) throw new BatonError("invalid", unpricedProblem(`${name}/${unpriced}`));
    const meter = charge && new Meter(subpath);
    try {
      if (subpath === routes.relayedFacts) {
        return sendJson(response, 200, await serverFacts(server, String(JSON.parse(body.toString()).model)));
      }
      const { origin, pathname } = new URL(provider.baseUrl + subpath);
      const headers = { ...pickHeaders(request.headers, relayed.requestHeaders), ...server.headers };
      await this.#dispatcher.stream({ origin, path: pathname, method: "POST", headers, body, signal }, (reply) => {
        response.writeHead(reply.statusCode, {
          ...pickHeaders(reply.headers, relayed.responseHeaders),
          "x-accel-buffering": "no",
        });
        if (!meter || reply.statusCode !== 200) return response;
        const metered = new PassThrough().on("data", (chunk) => meter.add(chunk));
        metered.pipe(response);
        return metered;
      });
    } catch (error) {
      if (response.headersSent) response.destroy();
      else
        sendJson(response, 502, {
          error: { message: `The coordinator can't reach the provider ${name}: ${messageOf(error)}` },
        });
    } finally {
      if (meter) charge(name, meter.costUsd(body, provider, server));
    }
  }

  async close(): Promise<void> {
    await pTimeout(this.#dispatcher.close(), { milliseconds: limits.relayGraceMs, message: false });
    await this.#dispatcher.destroy();
  }
}
