import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { overWebSocket } from "@baton/link";
import { release } from "@baton/packs";
import { BatonError, Enrolment, EnrolRequest, encode, errorStatuses, hasCode, limits, routes } from "@baton/protocol";
import { getRequestListener, type HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import { type Context, Hono } from "hono";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { type WebSocket, WebSocketServer } from "ws";
import {
  type Authenticator,
  type Principal,
  type Proof,
  requireClient,
  requireNode,
  requireProof,
} from "../auth/authenticator.ts";
import { decodeRequest, readBody, sendJson } from "../http/bodies.ts";
import { toFault } from "../http/faults.ts";
import { bridgeToNats } from "../link/bridge.ts";
import type { Link } from "../link/link.ts";
import type { MembershipParts } from "../link/membership.ts";
import { announceRevocation, enrol } from "../link/membership.ts";
import type { Monitor } from "../monitoring/monitor.ts";
import type { Relay } from "../relay/relay.ts";
import type { BlobsParts } from "./blobs.ts";
import { maxBlobRequestBytes, serveBlobs } from "./blobs.ts";
import { proofOf, sendSignInPage, signIn, signOut } from "./browser.ts";
import { type Api, clientGone } from "./handlers.ts";
import { serveTrigger, type TriggerParts } from "./hooks.ts";
import { endpointAt, JsonApi } from "./json.ts";
import { sendLiveness, sendMetrics, sendReadiness } from "./probes.ts";
import { ClientStreams, type StreamsParts } from "./streams.ts";
import { webApp } from "./web.ts";

const largeCallIdleMs = 10_000;
const nodeStreamsPath = routes.link("stream/");

export interface HttpParts extends MembershipParts, BlobsParts, StreamsParts, TriggerParts {
  link: Link;
  monitor: Monitor;
}

interface Services {
  api: Api;
  relay: Relay;
  webDir?: string;
}

type Env = { Bindings: HttpBindings; Variables: { proof: Proof; caller: Principal } };

const pathOf = ({ url = "" }: IncomingMessage): string => url.split("?", 1)[0] ?? "";
const noRoute = (): BatonError => new BatonError("not_found", "There is nothing at this path.");

/** Handlers write to Node's own response, which spares streams a second copy of each chunk. */
type Serve = (request: IncomingMessage, response: ServerResponse, c: Context<Env>) => unknown;

function sendBytes(response: ServerResponse, bytes: Uint8Array): void {
  response.writeHead(200, { "content-type": "application/x-protobuf", "content-length": bytes.length });
  response.end(bytes);
}

function sendFault(response: ServerResponse, error: unknown, log: Logger): Response {
  const { code, message } = toFault(error, log);
  if (response.headersSent) response.destroy();
  else sendJson(response, errorStatuses[code].http, { code, message });
  return RESPONSE_ALREADY_SENT;
}

/** A signal that ends with the connection, or with the credential. */
function guarded(
  authenticator: Authenticator,
  proof: Proof | undefined,
  connection: ServerResponse | WebSocket,
  survivesShutdown = false,
): AbortSignal {
  const controller = new AbortController();
  const unguard = authenticator.guard(proof, controller, survivesShutdown);
  connection.once("close", () => {
    unguard();
    controller.abort(clientGone);
  });
  return controller.signal;
}

/** Routes are tried in order, so every one after the check of credentials needs a credential. */
export function createRouter(parts: HttpParts, json: JsonApi, { relay, webDir }: Services): Hono<Env> {
  const { store, address, authenticator, link, monitor, log } = parts;
  const web = webApp(webDir);
  const app = new Hono<Env>();
  const route = (methods: string[], path: string, serve: Serve): void => {
    app.on(methods, path, async (c) => {
      await serve(c.env.incoming, c.env.outgoing, c);
      return RESPONSE_ALREADY_SENT;
    });
  };
  app.onError((error, c) => sendFault(c.env.outgoing, error, log));
  app.notFound((c) => sendFault(c.env.outgoing, noRoute(), log));

  // HAProxy probes with OPTIONS by default.
  route(["GET", "OPTIONS"], routes.liveness, (_, response) => sendLiveness(response));
  route(["GET", "OPTIONS"], routes.readiness, (_, response) => sendReadiness(response, monitor));
  // Signing in, enrolling and triggers carry secrets of their own.
  route(["POST"], routes.trigger(":id"), (request, response, c) =>
    serveTrigger(parts, c.req.param("id") ?? "", request, response),
  );
  route(["GET"], routes.login, (_, response) => sendSignInPage(response, 200));
  route(["POST"], routes.login, (request, response) => signIn(request, response, parts));
  route(["POST"], routes.link("enrol"), async (request, response) => {
    const { secret } = requireProof(proofOf(request, store, address));
    const enrolment = await enrol(parts, secret, decodeRequest(EnrolRequest, await readBody(request, 4096)));
    sendBytes(response, encode(Enrolment, enrolment));
  });

  app.use(async (c, next) => {
    const { incoming, outgoing } = c.env;
    try {
      c.set("proof", requireProof(proofOf(incoming, store, address)));
      c.set("caller", await authenticator.identify(c.var.proof));
    } catch (error) {
      const wantsPage = incoming.method !== "POST" && incoming.headers.accept?.includes("text/html");
      if (!wantsPage || !hasCode(error, "unauthenticated")) throw error;
      sendSignInPage(outgoing, 401);
      return RESPONSE_ALREADY_SENT;
    }
    return next();
  });

  route(["POST"], "/api/*", (request, response, c) =>
    json.serve(endpointAt(c.req.path), request, response, c.var.proof),
  );
  route(["POST"], "/blobs/:id/:verb{(?:put|get)(?:-pack)?|missing}", async (request, response, c) => {
    const { id = "", verb = "" } = c.req.param();
    const reply = await serveBlobs(parts, c.var.caller, id, verb, await readBody(request, maxBlobRequestBytes));
    sendBytes(
      response.once("finish", () => release(reply)),
      reply,
    );
  });
  const largeCalls = pLimit(1);
  route(["POST"], routes.link(":method"), async (request, response, c) => {
    const { nodeId } = requireNode(c.var.caller);
    const method = c.req.param("method") ?? "";
    const maxBytes = method === "restoreSnapshot" ? limits.maxLinkBytes : limits.maxAppendBytes + 64 * 1024;
    const answer = async (): Promise<void> =>
      sendBytes(response, await link.answer(method, nodeId, await readBody(request, maxBytes)));
    if (Number(request.headers["content-length"] ?? maxBytes) <= limits.largeCallBytes) return answer();
    await largeCalls(() => {
      // A node that freezes half way must not keep the others waiting.
      request.setTimeout(largeCallIdleMs, () => request.complete || request.destroy());
      return request.destroyed ? undefined : answer();
    });
  });
  route(["POST"], "/relay/*", (request, response, c) => {
    const { nodeId } = requireNode(c.var.caller);
    return relay.serve(nodeId, pathOf(request), request, response, guarded(authenticator, c.var.proof, response, true));
  });
  route(["POST"], routes.logout, async (_, response, c) => {
    await signOut(response, c.var.proof, store, address);
    await announceRevocation(parts);
  });

  app.get("*", (c, next) => requireClient(c.var.caller) && next());
  route(["GET"], routes.metrics, (_, response) => sendMetrics(response, monitor));
  app.get("/api/*", () => {
    throw new BatonError("invalid", "Calls of the API are POST requests with a JSON body.");
  });
  route(["GET"], "*", (request, response) => web(request, response, () => sendFault(response, noRoute(), log)));
  return app;
}

/** Every HTTP and WebSocket entrance. */
export function createHttpServer(parts: HttpParts, services: Services): Server {
  const { store, address, authenticator, bus, link, log } = parts;
  const streams = new ClientStreams(parts);
  const json = new JsonApi(services.api, log);
  const sockets = new WebSocketServer({ noServer: true, maxPayload: limits.maxMessageBytes });
  const listener = getRequestListener(createRouter(parts, json, services).fetch, {
    // For a probe that sends no Host.
    hostname: "localhost",
    // `baton up` runs a node in this process too, which needs the real `Response`.
    overrideGlobalObjects: false,
    // It would cut off a client that is still sending a refused body, before that has read the refusal.
    autoCleanupIncoming: false,
  });

  async function upgrade(request: IncomingMessage, connection: Duplex, head: Buffer): Promise<void> {
    const path = pathOf(request);
    const proof = proofOf(request, store, address);
    const accept = (serve: (socket: WebSocket) => void): void =>
      sockets.handleUpgrade(request, connection, head, (socket) => serve(socket.on("error", () => socket.terminate())));
    if (path === routes.nats) {
      requireNode(await authenticator.identify(proof));
      return accept((socket) => bridgeToNats(socket, bus.server, guarded(authenticator, proof, socket)));
    }
    if (path.startsWith(nodeStreamsPath)) {
      const { nodeId } = requireNode(await authenticator.identify(proof));
      const [coordinatorId = "", streamId = ""] = path.slice(nodeStreamsPath.length).split("/");
      return accept((socket) => {
        guarded(authenticator, proof, socket).addEventListener("abort", () => socket.terminate());
        link.streams.accept({ coordinatorId, streamId }, nodeId, overWebSocket(socket));
      });
    }
    const caller = await authenticator.client(proof);
    if (path === routes.stream)
      return accept((socket) => streams.serve(overWebSocket(socket), caller, guarded(authenticator, proof, socket)));
    const endpoint = endpointAt(path);
    accept((socket) => json.serveSocket(endpoint, request, socket, proof));
  }

  const server = createServer({ keepAliveTimeout: 65_000 }, (request, response) => {
    response.setHeader("x-content-type-options", "nosniff");
    void listener(request, response);
  });
  return server.on("upgrade", (request, connection, head) => {
    connection.on("error", () => connection.destroy());
    upgrade(request, connection, head).catch((error) => {
      const { code, message } = toFault(error, log);
      const head = `HTTP/1.1 ${errorStatuses[code].http} ${code}\r\nconnection: close\r\ncontent-type: application/json`;
      connection.end(`${head}\r\n\r\n${JSON.stringify({ code, message })}`);
    });
  });
}
