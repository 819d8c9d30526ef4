import { natsServers, routes, subjects } from "@baton/protocol";
import {
  type ConnectionOptions,
  connect,
  jwtAuthenticator,
  type NatsConnection,
  wsconnect,
} from "@nats-io/transport-node";
import type WebSocket from "ws";
import type { NodeIdentity } from "../node/enrolment.ts";
import type { CoordinatorHttp } from "./http.ts";

/** Dials NATS through a coordinator's port, or directly at `natsUrl`. Once connected it never gives up. */
export function dialNats(
  identity: NodeIdentity,
  jwt: () => string,
  http: CoordinatorHttp,
  natsUrl?: string,
): Promise<NatsConnection> {
  const options: ConnectionOptions = {
    name: identity.name,
    authenticator: jwtAuthenticator(jwt, new TextEncoder().encode(identity.natsSeed)),
    inboxPrefix: subjects.replies(identity.nodeId),
    maxReconnectAttempts: -1,
    reconnectTimeWait: 100,
    reconnectJitter: 100,
    // NATS refuses everyone between losing its state and hearing from a coordinator.
    ignoreAuthErrorAbort: true,
    timeout: 3000,
  };
  if (natsUrl) return connect({ ...options, ...natsServers(natsUrl.split(",")) });

  const wsFactory = async (): Promise<{ socket: WebSocket; encrypted: boolean }> => {
    const { url } = http;
    const socket = http.dial(routes.nats);
    socket.on("error", () => http.giveUpOn(url));
    // The client waits out its timeout on a socket that closes before NATS has spoken, unless that is an error.
    const closedEarly = (): boolean => socket.emit("error", new Error("The coordinator has no connection to NATS."));
    socket.once("close", closedEarly).once("message", () => socket.off("close", closedEarly));
    // It also dials again only once the old socket has closed, and on a dead link a polite close takes 30 s.
    socket.close = socket.terminate;
    // Before closing it waits for unsent bytes to leave, which there they never do.
    Object.defineProperty(socket, "bufferedAmount", { value: 0 });
    return { socket, encrypted: url.startsWith("https:") };
  };
  // The factory picks the coordinator at each attempt, so the server named here is never dialled.
  return wsconnect({
    ...options,
    servers: "ws://coordinator",
    ignoreClusterUpdates: true,
    wsFactory,
  } as ConnectionOptions);
}
