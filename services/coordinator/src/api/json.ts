import { once } from "node:events";
import type { IncomingMessage, ServerResponse } from "node:http";
import { BatonError, type Endpoint, Events, endpoints, messageToJson, nearest, routes } from "@baton/protocol";
import type { Logger } from "pino";
import type { WebSocket } from "ws";
import type { Proof } from "../auth/authenticator.ts";
import { readBody, sendJson } from "../http/bodies.ts";
import { toFault } from "../http/faults.ts";
import { type Api, clientGone, type IncomingCall } from "./handlers.ts";
import { maxBytesOf, readJsonRequest } from "./requests.ts";

/** Proxies close a connection that is quiet for a minute. */
const keepAliveMs = 20_000;

const byPath = new Map(
  endpoints.map((endpoint) => [routes.api(endpoint.service, endpoint.key).toLowerCase(), endpoint]),
);

export function endpointAt(path: string): Endpoint {
  const endpoint = byPath.get(path.toLowerCase());
  if (endpoint) return endpoint;
  const guess = byPath.get(nearest(path, [...byPath.keys()])) as Endpoint;
  throw new BatonError("not_found", `There is no such call. Did you mean ${routes.api(guess.service, guess.key)}?`);
}

function incomingCall(
  endpoint: Endpoint,
  request: IncomingMessage,
  proof: Proof | undefined,
  body: () => Promise<Uint8Array>,
): IncomingCall {
  const read = async (): Promise<unknown> => readJsonRequest(endpoint, await body());
  return { proof, traceparent: request.headers.traceparent?.toString(), read };
}

/** Events go one to a message, so that each line of `curl` is one event. */
function serverSentEvents({ responseType }: Endpoint, message: unknown): string {
  const json = messageToJson(responseType, message);
  const items = responseType === Events ? (json as { events: object[] }).events : [json];
  return items.map((item) => `data: ${JSON.stringify(item)}\n\n`).join("");
}

/** The API as JSON: over HTTP with streams as server-sent events, and streams over WebSocket too. */
export class JsonApi {
  readonly #api: Api;
  readonly #log: Logger;

  constructor(api: Api, log: Logger) {
    this.#api = api;
    this.#log = log;
  }

  async serve(endpoint: Endpoint, request: IncomingMessage, response: ServerResponse, proof?: Proof): Promise<void> {
    const call = incomingCall(endpoint, request, proof, () => readBody(request, maxBytesOf(endpoint)));
    if (!endpoint.responseStream) {
      sendJson(response, 200, messageToJson(endpoint.responseType, await this.#api.unary(endpoint, call)));
      return;
    }
    const controller = new AbortController();
    response.on("close", () => controller.abort(clientGone));
    const send = (text: string): boolean => {
      if (!response.headersSent) {
        response.writeHead(200, {
          "content-type": "text/event-stream",
          "cache-control": "no-store",
          "x-accel-buffering": "no",
        });
      }
      return response.write(text);
    };
    const keepAlive = setInterval(() => send(":\n\n"), keepAliveMs);
    try {
      await this.#api.stream(endpoint, call, controller, (message) =>
        send(serverSentEvents(endpoint, message)) ? undefined : once(response, "drain", controller),
      );
      send("");
    } catch (error) {
      if (!response.headersSent) throw error;
      const { code, message } = toFault(error, this.#log);
      send(`event: error\ndata: ${JSON.stringify({ code, message })}\n\n`);
    } finally {
      clearInterval(keepAlive);
    }
    response.end();
  }

  /** The first message is the request. Each answer is `{result}` or `{error}`, and `{}` answers any later message. */
  async serveSocket(endpoint: Endpoint, request: IncomingMessage, socket: WebSocket, proof?: Proof): Promise<void> {
    const controller = new AbortController();
    socket.on("close", () => controller.abort(clientGone));
    const first = new Promise<Buffer>((resolve) => {
      socket.once("message", resolve).once("close", () => resolve(Buffer.alloc(0)));
    });
    const call = { ...incomingCall(endpoint, request, proof, () => first), connection: request.socket };
    const send = (json: object): Promise<unknown> =>
      new Promise((resolve) => socket.send(JSON.stringify(json), resolve));
    // A page can't see the protocol's own pings, so it sends messages to learn that the connection is alive.
    socket.once("message", () => socket.on("message", () => socket.bufferedAmount > 0 || send({})));
    // A laptop that has been closed answers no ping, and must stop counting as a watcher.
    let answered = true;
    socket.on("pong", () => {
      answered = true;
    });
    const keepAlive = setInterval(() => {
      if (answered) socket.ping();
      else socket.terminate();
      answered = false;
    }, keepAliveMs);
    try {
      if (!endpoint.responseStream) throw new BatonError("invalid", "Only streams go over WebSocket. POST this call.");
      await this.#api.stream(endpoint, call, controller, (message) =>
        send({ result: messageToJson(endpoint.responseType, message) }),
      );
    } catch (error) {
      const { code, message } = toFault(error, this.#log);
      await send({ error: { code, message } });
    } finally {
      clearInterval(keepAlive);
      socket.close(1000);
    }
  }
}
