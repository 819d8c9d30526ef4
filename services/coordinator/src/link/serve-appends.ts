import { encode, limits, Numbered } from "@baton/protocol";
import type { WebSocket } from "ws";
import { decodeRequest } from "../http/bodies.ts";
import { callLink, type LinkHandlers } from "./link.ts";
import type { Wire } from "./wire.ts";

interface Parts {
  link: LinkHandlers;
  wire: Wire;
  nodeId: string;
  signal: AbortSignal;
}

/** Takes a node's appends from its own socket. Any failure ends the socket, and the node asks again over NATS. */
export function serveAppends(socket: WebSocket, { link, wire, nodeId, signal }: Parts): void {
  const end = (): void => socket.terminate();

  async function answer(data: Buffer): Promise<void> {
    // Without NATS this coordinator could tell nobody of the commit. A node that reads no replies would fill its memory.
    if (!wire.connected || socket.bufferedAmount > limits.maxNatsPayloadBytes) return end();
    const { id, body } = decodeRequest(Numbered, data);
    socket.send(encode(Numbered, { id, body: await callLink(link, "append", nodeId, body) }));
  }

  signal.addEventListener("abort", end);
  socket.on("message", (data: Buffer) => answer(data).catch(end));
}
