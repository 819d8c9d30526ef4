import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import type { WebSocket } from "ws";

function pipe(socket: WebSocket, nats: Socket): void {
  socket.on("message", (data: Buffer) => {
    if (!nats.write(data)) socket.pause();
  });
  nats.on("drain", () => socket.resume());
  nats.on("data", (data) => {
    if (socket.bufferedAmount > 0) nats.pause();
    socket.send(data, () => nats.resume());
  });
}

/**
 * Carries a node's NATS connection from the coordinator's port to the server's ordinary one, so that a node needs one
 * URL and NATS needs no WebSocket listener. NATS itself checks the node's credential.
 */
export function bridgeToNats(socket: WebSocket, server: string, signal: AbortSignal): void {
  const { hostname, port } = new URL(`nats://${server}`);
  const host = hostname.replace(/^\[|\]$/g, "");
  const tie = (nats: Socket): Socket => {
    socket.on("close", () => nats.destroy());
    return nats.on("error", () => {}).on("close", () => socket.terminate());
  };
  const plain = tie(connect({ host, port: Number(port), noDelay: true, signal }));

  // NATS speaks first, in plain text, and says whether TLS must or may follow. TLS is added here, so the node is told that none is needed.
  let greeting = "";
  plain.on("data", function greet(data: Buffer): void {
    greeting += data.toString("latin1");
    if (!greeting.includes("\r\n")) return;
    plain.off("data", greet);
    const passed = greeting.replace(/("tls_(?:required|available)"):true/g, "$1:false");
    const servername = isIP(host) ? undefined : host;
    pipe(socket, passed === greeting ? plain : tie(connectTls({ socket: plain, host, servername })));
    socket.send(Buffer.from(passed, "latin1"));
  });
}
