import { randomBytes, timingSafeEqual } from "node:crypto";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo, Server as Listener } from "node:net";
import { type ModelOptions, sharedDispatcher } from "@baton/models";
import { messageOf, pickHeaders, relayed, splitModelName } from "@baton/protocol";
import { stream } from "undici";
import type { RelayedModel } from "./spec.ts";

function refuse(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify({ error: { message } }));
}

/** Passes one agent process's model requests on with the node's credential, for a token that ends with the process. */
export class Gateway {
  /** As the agent reaches it. */
  readonly model: RelayedModel;
  readonly #server: Server;
  readonly #upstream: ModelOptions;

  /** `listener` is on the agent's loopback. */
  constructor(upstream: ModelOptions, listener: Listener) {
    this.#upstream = upstream;
    this.model = {
      id: splitModelName(upstream.name).id,
      type: upstream.traits.type,
      baseUrl: `http://127.0.0.1:${(listener.address() as AddressInfo).port}`,
      token: `baton-${randomBytes(24).toString("hex")}`,
    };
    this.#server = createServer((request, response) => void this.#relay(request, response)).listen(listener);
  }

  close(): void {
    this.#server.close().closeAllConnections();
  }

  #admits({ headers }: IncomingMessage): boolean {
    const token = Buffer.from(this.model.token);
    return [headers["x-api-key"], headers.authorization?.replace(/^Bearer /i, "")]
      .map((given) => Buffer.from(String(given)))
      .some((given) => given.length === token.length && timingSafeEqual(given, token));
  }

  async #relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const upstream = this.#upstream;
    if (!this.#admits(request)) return refuse(response, 401, "That is not this session's token.");
    const [path = ""] = (request.url ?? "").split("?");
    if (request.method !== "POST" || !relayed.paths[upstream.traits.type].includes(path))
      return refuse(response, 404, "Baton relays only requests for a model's reply.");
    const hangUp = new AbortController();
    response.on("close", () => hangUp.abort());
    const headers = { ...pickHeaders(request.headers, relayed.requestHeaders), ...upstream.headers };
    const dispatcher = (upstream.dispatcher ?? sharedDispatcher) as typeof sharedDispatcher;
    // The agent keeps the timeouts.
    const options = { method: "POST", headers, dispatcher, headersTimeout: 0, bodyTimeout: 0 } as const;
    const length = request.headers["content-length"];
    if (length) headers["content-length"] = length;
    try {
      await stream(upstream.baseUrl + request.url, { ...options, body: request, signal: hangUp.signal }, (reply) =>
        response.writeHead(reply.statusCode, pickHeaders(reply.headers, relayed.responseHeaders)),
      );
    } catch (error) {
      if (response.headersSent) response.destroy();
      else refuse(response, 502, `Baton can't reach ${upstream.name}: ${messageOf(error)}`);
    }
  }
}
