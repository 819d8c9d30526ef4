import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { Server, Socket } from "node:net";
import { type Duplex, pipeline } from "node:stream";
import { limits, messageOf } from "@baton/protocol";
import { type Destination, parseAuthority, Refusal } from "./dial.ts";

/** Undefined if nothing listens there. The client then loses its connection, as it would with no proxy. */
type Dial = (destination: Destination) => Promise<Socket | undefined>;

const hopByHop = /^(connection|keep-alive|proxy-.*|te|upgrade|expect)$/i;

function endToEnd({ rawHeaders }: IncomingMessage): string[] {
  return rawHeaders.filter((_, index) => !hopByHop.test(rawHeaders[index - (index % 2)] ?? ""));
}

function fail(client: Duplex, error?: unknown): void {
  const body = `${messageOf(error)}\n`;
  const status = error instanceof Refusal ? "403 Forbidden" : "502 Bad Gateway";
  const headers = `content-type: text/plain\r\ncontent-length: ${Buffer.byteLength(body)}\r\nconnection: close`;
  if (error) client.end(`HTTP/1.1 ${status}\r\n${headers}\r\n\r\n${body}`, () => client.destroy());
  else client.destroy();
}

/** Connects for a client, or answers it with the reason why not. */
async function connectFor(client: Duplex, authority: string, dial: Dial): Promise<Socket | undefined> {
  try {
    const destination = parseAuthority(authority);
    if (!destination) throw new Refusal("The sandbox's proxy takes an http:// URL, or CONNECT with a host and a port.");
    const server = await dial(destination);
    if (server && !client.destroyed) return server;
    server?.destroy();
    fail(client);
  } catch (error) {
    fail(client, error);
  }
  return undefined;
}

async function tunnel(authority: string, client: Duplex, head: Buffer, dial: Dial): Promise<void> {
  client.on("error", () => client.destroy());
  const server = await connectFor(client, authority, dial);
  if (!server) return;
  client.write("HTTP/1.1 200 Connection established\r\n\r\n");
  server.write(head);
  server.on("error", () => client.destroy());
  client.on("close", () => server.destroy());
  client.pipe(server).pipe(client);
}

/** Each request gets a connection of its own, since a client may send those for several hosts down one. */
async function forward(asked: IncomingMessage, response: ServerResponse, dial: Dial): Promise<void> {
  const url = URL.parse(asked.url ?? "");
  const authority = url?.protocol === "http:" ? `${url.hostname}:${url.port || 80}` : "";
  const server = await connectFor(asked.socket, authority, dial);
  if (!server) return;
  response.on("close", () => server.destroy());
  const path = asked.url?.replace(/^\w+:\/\/[^/?]*\/?/, "/");
  const options = { method: asked.method, path, headers: endToEnd(asked), createConnection: (): Socket => server };
  const sent = request(options, (reply) => {
    // Node reads some replies that it refuses to write, such as one with the status 42.
    try {
      pipeline(reply, response.writeHead(reply.statusCode ?? 502, endToEnd(reply)), () => {});
    } catch {
      response.destroy();
    }
  });
  asked.pipe(sent.on("error", () => response.destroy()));
}

/** Serves an HTTP proxy on the listener. Returns the function that ends it, and all its connections. */
export function serveProxy(listener: Server, dial: Dial): () => void {
  const clients = new Set<Socket>();
  // A request may wait for a person, however long that takes.
  const proxy = createServer({ requestTimeout: 0 }, (asked, response) => {
    forward(asked, response, dial).catch(() => response.destroy());
  });
  proxy.maxConnections = limits.sandbox.maxConnections;
  proxy.on("connect", ({ url = "" }, client, head) => void tunnel(url, client, head, dial));
  proxy.on("connection", (client) => clients.add(client.on("close", () => clients.delete(client))));
  proxy.listen(listener);
  return (): void => {
    proxy.close();
    for (const client of clients) client.destroy();
  };
}
