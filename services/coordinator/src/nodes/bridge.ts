import { connect } from "node:net";
import type { WebSocket } from "ws";

/**
 * Carries a node's NATS connection from the coordinator's port to the server's ordinary one, so that a node needs one
 * URL and NATS needs no WebSocket listener. NATS itself checks the node's credential.
 */
export function bridgeToNats(socket: WebSocket, server: string, signal: AbortSignal): void {
  const { hostname, port } = new URL(`nats://${server}`);
  const nats = connect({ host: hostname.replace(/^\[|\]$/g, ""), port: Number(port), noDelay: true, signal });
  socket.on("message", (data: Buffer) => {
    if (!nats.write(data)) socket.pause();
  });
  nats.on("drain", () => socket.resume());
  nats.on("data", (data) => {
    if (socket.bufferedAmount > 0) nats.pause();
    socket.send(data, () => nats.resume());
  });
  nats.on("error", () => {});
  nats.on("close", () => socket.terminate());
  socket.on("close", () => nats.destroy());
}
