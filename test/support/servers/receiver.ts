import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

export interface Received {
  path: string;
  headers: Record<string, string>;
  body: string;
  // biome-ignore lint/suspicious/noExplicitAny: each test knows what it is sent
  json: any;
}

/** A webhook's receiver on loopback, for one test. It answers with `reply`, which the test may change. */
export async function startReceiver() {
  const receiver = { url: "", connections: 0, received: [] as Received[], reply: { status: 200, headers: {} } };
  const server = createServer(async (request, response) => {
    const body = await text(request);
    const headers = request.headers as Record<string, string>;
    receiver.received.push({ path: request.url ?? "", headers, body, json: JSON.parse(body) });
    response.writeHead(receiver.reply.status, receiver.reply.headers).end("ok");
  }).listen(0, "127.0.0.1");
  server.on("connection", () => receiver.connections++);
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  receiver.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return receiver;
}
