import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { BatonError, Enrolment, EnrolRequest, encode, errorStatuses, hasCode, limits, routes } from "@baton/protocol";
import { type WebSocket, WebSocketServer } from "ws";
import type { Proof } from "../auth/authenticator.ts";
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
import { endpointAt, JsonApi } from "./json.ts";
import { sendLiveness, sendMetrics, sendReadiness } from "./probes.ts";
import { webApp } from "./web.ts";

export interface HttpParts extends MembershipParts, BlobsParts {
  link: Link;
  monitor: Monitor;
}

interface Services {
  api: Api;
  relay: Relay;
  webDir?: string;
}

const pathOf = ({ url = "" }: IncomingMessage): string => url.split("?", 1)[0] ?? "";
const noRoute = (): BatonError => new BatonError("not_found", "There is nothing at this path.");

function sendBytes(response: ServerResponse, bytes: Uint8Array): void {
  response.writeHead(200, { "content-type": "application/x-protobuf", "content-length": bytes.length });
  response.end(bytes);
}

/** Every HTTP entrance. Only the two probes, and signing in and enrolling with their one-time secrets, pass without a credential. */
export function createHttpServer(parts: HttpParts, { api, relay, webDir }: Services): Server {
  const { store, address, authenticator, bus, link, log } = parts;
  const json = new JsonApi(api, log);
  const web = webApp(webDir);
  const sockets = new WebSocketServer({ noServer: true, maxPayload: limits.maxMessageBytes });

  /** A signal that ends with the connection, or with the credential. */
  function guarded(proof: Proof | undefined, connection: ServerResponse | WebSocket, lingers = false): AbortSignal {
    const controller = new AbortController();
    const unguard = authenticator.guard(proof, controller, lingers);
    connection.once("close", () => {
      unguard();
      controller.abort(clientGone);
    });
    return controller.signal;
  }

  async function post(request: IncomingMessage, response: ServerResponse, path: string): Promise<void> {
    if (path === routes.login) return signIn(request, response, parts);
    const proof = proofOf(request, store, address);
    if (path === routes.link("enrol") && proof) {
      const enrolment = await enrol(parts, proof.secret, decodeRequest(EnrolRequest, await readBody(request, 4096)));
      return sendBytes(response, encode(Enrolment, enrolment));
    }
    const caller = await authenticator.identify(proof);
    const [, area, name = "", ...rest] = path.split("/");
    if (area === "api") return json.serve(endpointAt(path), request, response, proof);
    if (area === "blobs" && /^(put|get)$/.test(rest.join("/"))) {
      return sendBytes(
        response,
        await serveBlobs(parts, caller, name, rest.join(), await readBody(request, maxBlobRequestBytes)),
      );
    }
    if (area === "link") {
      const { nodeId } = await authenticator.node(proof);
      return sendBytes(response, await link.answer(name, nodeId, await readBody(request, limits.maxLinkBytes)));
    }
    if (area === "relay") {
      await authenticator.node(proof);
      return relay.serve(path, request, response, guarded(proof, response, true));
    }
    if (path !== routes.logout || !proof) throw noRoute();
    await signOut(response, proof, store, address);
    await announceRevocation(parts);
  }

  async function get(request: IncomingMessage, response: ServerResponse, path: string): Promise<void> {
    if (path === routes.login) return sendSignInPage(response, 200);
    if (path === routes.liveness) return sendLiveness(response);
    if (path === routes.readiness) return sendReadiness(response, parts.monitor);
    try {
      await authenticator.client(proofOf(request, store, address));
    } catch (error) {
      if (!hasCode(error, "unauthenticated") || !request.headers.accept?.includes("text/html")) throw error;
      return sendSignInPage(response, 401);
    }
    if (path === routes.metrics) return sendMetrics(response, parts.monitor);
    if (path.startsWith("/api/"))
      throw new BatonError("invalid", "Calls of the API are POST requests with a JSON body.");
    web(request, response, () => fail(response, noRoute()));
  }

  function fail(response: ServerResponse, error: unknown): void {
    const { code, message } = toFault(error, log);
    if (response.headersSent) response.destroy();
    else sendJson(response, errorStatuses[code].http, { code, message });
  }

  async function upgrade(request: IncomingMessage, connection: Duplex, head: Buffer): Promise<void> {
    const path = pathOf(request);
    const proof = proofOf(request, store, address);
    const accept = (serve: (socket: WebSocket) => void): void =>
      sockets.handleUpgrade(request, connection, head, (socket) => serve(socket.on("error", () => socket.terminate())));
    if (path === routes.nats) {
      await authenticator.node(proof);
      return accept((socket) => bridgeToNats(socket, bus.server, guarded(proof, socket)));
    }
    await authenticator.client(proof);
    const endpoint = endpointAt(path);
    accept((socket) => json.serveSocket(endpoint, request, socket, proof));
  }

  const server = createServer({ keepAliveTimeout: 65_000 }, (request, response) => {
    response.setHeader("x-content-type-options", "nosniff");
    (request.method === "POST" ? post : get)(request, response, pathOf(request)).catch((error) =>
      fail(response, error),
    );
  });
  return server.on("upgrade", (request, connection, head) => {
    connection.on("error", () => connection.destroy());
    upgrade(request, connection, head).catch((error) => {
      const { code } = toFault(error, log);
      connection.end(`HTTP/1.1 ${errorStatuses[code].http} ${code}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n`);
    });
  });
}
