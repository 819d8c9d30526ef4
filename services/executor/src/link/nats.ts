import { type NatsCredential, natsServers, routes, subjects } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import {
  type ConnectionOptions,
  connect,
  jwtAuthenticator,
  type NatsConnection,
  wsconnect,
} from "@nats-io/transport-node";
import type WebSocket from "ws";
import type { CoordinatorHttp } from "./http.ts";

export interface NatsOptions {
  identity: { name: string; nodeId: string; natsSeed: string };
  credential: NatsCredential;
  /** Fetches the next credential. */
  renew(): Promise<NatsCredential>;
  http: CoordinatorHttp;
  /** Dial NATS here, instead of through the coordinator's port. */
  natsUrl?: string;
  clock: Clock;
}

/** A WebSocket to NATS through the coordinator in use, adjusted so that the NATS client notices failures at once. */
function openBridge(http: CoordinatorHttp): { socket: WebSocket; encrypted: boolean } {
  const { url } = http;
  const socket = http.dial(routes.nats);
  socket.on("error", () => http.giveUpOn(url));
  // The client waits out its timeout on a socket that closes before NATS has spoken, unless that is an error.
  const closedEarly = (): boolean => socket.emit("error", new Error("The coordinator has no connection to NATS."));
  socket.once("close", closedEarly).once("message", () => socket.off("close", closedEarly));
  // It dials again only once the old socket has closed, and on a dead network a graceful close takes 30 s.
  socket.close = socket.terminate;
  // Before closing it waits for unsent bytes to leave, which on a dead network they never do.
  Object.defineProperty(socket, "bufferedAmount", { value: 0 });
  return { socket, encrypted: url.startsWith("https:") };
}

/** While NATS refuses a credential, another is fetched this often. */
const refusedRenewalMs = 500;

/** Once connected it never gives up. A new credential is fetched when one expires, or the signing keys are replaced. */
export async function dialNats({
  identity,
  credential,
  renew,
  http,
  natsUrl,
  clock,
}: NatsOptions): Promise<NatsConnection> {
  // By the wall clock, which goes on while a laptop sleeps.
  let current = { ...credential, receivedAtMs: clock.now() };
  // A credential is offered only to a server that has answered, so an attempt that follows an offer follows a refusal.
  let offers = 0;
  const offer = (): string => {
    offers++;
    return current.jwt;
  };
  const options: ConnectionOptions = {
    name: identity.name,
    authenticator: jwtAuthenticator(offer, new TextEncoder().encode(identity.natsSeed)),
    inboxPrefix: subjects.nodeInbox(identity.nodeId),
    maxReconnectAttempts: -1,
    reconnectTimeWait: 100,
    reconnectJitter: 100,
    // NATS refuses everyone between losing its state and hearing from a coordinator.
    ignoreAuthErrorAbort: true,
    timeout: 3000,
  };
  const wsFactory = async (): Promise<ReturnType<typeof openBridge>> => openBridge(http);
  // The factory picks the coordinator at each attempt, so the server named here is never dialled.
  const bridged = { servers: "ws://coordinator", ignoreClusterUpdates: true, wsFactory };
  const nats = await (natsUrl
    ? connect({ ...options, ...natsServers(natsUrl.split(",")) })
    : wsconnect({ ...options, ...bridged }));

  async function keepCredential(): Promise<void> {
    offers = 0;
    for await (const { type } of nats.status()) {
      if (type === "reconnect") offers = 0;
      const goodForMs = offers > 0 ? refusedRenewalMs : current.lifeMs / 2;
      const isReconnecting = type === "disconnect" || type === "reconnecting";
      if (!isReconnecting || Math.abs(clock.now() - current.receivedAtMs) < goodForMs) continue;
      // If this fails, the next attempt to reconnect asks again.
      const next = await renew().catch(() => undefined);
      if (next) current = { ...next, receivedAtMs: clock.now() };
    }
  }
  void keepCredential();
  return nats;
}
