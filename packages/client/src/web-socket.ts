import { text } from "node:stream/consumers";
import { type MessageSocket, overWebSocket } from "@baton/link/streams";
import { type Credential, errorFromResponse, unreachable } from "@baton/protocol";
import { HttpsProxyAgent } from "https-proxy-agent";
import WebSocket from "ws";

const handshakeTimeout = 10_000;

export function connectWebSocket({ url, ca, secret }: Credential, path: string, proxy?: URL): Promise<MessageSocket> {
  const agent = proxy && new HttpsProxyAgent(proxy);
  const headers = { authorization: `Bearer ${secret}` };
  const socket = new WebSocket(url.replace(/^http/, "ws") + path, { ca, agent, headers, handshakeTimeout });
  return new Promise((resolve, reject) => {
    socket.once("open", () => resolve(overWebSocket(socket)));
    socket.on("error", (error) => reject(unreachable(url, error, proxy)));
    socket.once("unexpected-response", async (_, response) => {
      reject(errorFromResponse(response.statusCode ?? 0, await text(response).catch(() => "")));
      socket.terminate();
    });
  });
}
