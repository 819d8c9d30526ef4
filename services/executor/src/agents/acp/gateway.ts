import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import type { Duplex } from "node:stream";
import { type ModelOptions, sharedDispatcher } from "@baton/models";
import { messageOf, pickHeaders, relayed } from "@baton/protocol";
import { stream } from "undici";

/** Any port will do in a sandbox, which has a network of its own. This one is unlikely to be a project's. */
const sandboxPort = 17_899;

function refuse(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify({ error: { message } }));
}

/** Whether `authority`, such as `api.example.com:443`, is among hosts given as `host`, `*.host` or with a port. */
export function allowsHost(hosts: readonly string[], authority: string): boolean {
  const asked = authority.toLowerCase();
  if (!/^[\w.-]+:\d+$/.test(asked)) return false;
  return hosts
    .map((host) => (host.includes(":") ? host : `${host}:443`))
    .some((host) => (host.startsWith("*.") ? asked.endsWith(host.slice(1)) : asked === host));
}

/**
 * One agent process's way out. It passes model requests on with the node's credential, in exchange for a token that
 * ends with the process. For a sandbox it is also the HTTPS proxy, and reaches only the agent's own hosts.
 */
export class Gateway {
  readonly token = `baton-${randomBytes(24).toString("hex")}`;
  /** As the agent reaches it. */
  url = "";
  /** Only for a sandbox. */
  socketPath = "";
  hosts: readonly string[] = [];
  readonly #server: Server;
  readonly #upstream?: ModelOptions;

  private constructor(upstream: ModelOptions | undefined) {
    this.#upstream = upstream;
    this.#server = createServer((request, response) => void this.#relay(request, response));
    this.#server.on("connect", (request, socket, head) => this.#tunnel(request.url ?? "", socket, head));
  }

  static async open(upstream: ModelOptions | undefined, forSandbox: boolean): Promise<Gateway> {
    const gateway = new Gateway(upstream);
    const server = gateway.#server;
    if (forSandbox) gateway.socketPath = join(await mkdtemp(join(tmpdir(), "baton-gateway-")), "socket");
    await once(server.listen(forSandbox ? { path: gateway.socketPath } : { host: "127.0.0.1", port: 0 }), "listening");
    gateway.url = `http://127.0.0.1:${forSandbox ? sandboxPort : (server.address() as AddressInfo).port}`;
    return gateway;
  }

  async close(): Promise<void> {
    this.#server.close().closeAllConnections();
    if (this.socketPath) await rm(dirname(this.socketPath), { recursive: true, force: true });
  }

  #admits({ headers }: IncomingMessage): boolean {
    const token = Buffer.from(this.token);
    return [headers["x-api-key"], headers.authorization?.replace(/^Bearer /i, "")]
      .map((given) => Buffer.from(String(given)))
      .some((given) => given.length === token.length && timingSafeEqual(given, token));
  }

  async #relay(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const upstream = this.#upstream;
    if (!upstream || !this.#admits(request)) return refuse(response, 401, "That is not this session's token.");
    const [path = ""] = (request.url ?? "").split("?");
    if (request.method !== "POST" || !relayed.paths[upstream.traits.type].includes(path))
      return refuse(response, 404, "Baton relays only requests for a model's reply.");
    const hangUp = new AbortController();
    response.on("close", () => hangUp.abort());
    const headers = { ...pickHeaders(request.headers, relayed.requestHeaders), ...upstream.headers };
    const dispatcher = (upstream.dispatcher ?? sharedDispatcher) as typeof sharedDispatcher;
    // The agent keeps the timeouts.
    const options = { method: "POST", headers, dispatcher, headersTimeout: 0, bodyTimeout: 0 } as const;
    const length = request.headers["content-length"];
    if (length) headers["content-length"] = length;
    try {
      await stream(upstream.baseUrl + request.url, { ...options, body: request, signal: hangUp.signal }, (reply) =>
        response.writeHead(reply.statusCode, pickHeaders(reply.headers, relayed.responseHeaders)),
      );
    } catch (error) {
      if (response.headersSent) response.destroy();
      else refuse(response, 502, `Baton can't reach ${upstream.name}: ${messageOf(error)}`);
    }
  }

  #tunnel(authority: string, near: Duplex, head: Buffer): void {
    near.on("error", () => near.destroy());
    const [host, port] = authority.split(":");
    if (!allowsHost(this.hosts, authority) || Number(port) > 65_535) {
      near.end("HTTP/1.1 403 Not a host of this agent\r\n\r\n");
      return;
    }
    const far = connect(Number(port), host, () => {
      near.write("HTTP/1.1 200 Connected\r\n\r\n");
      far.write(head);
      near.pipe(far).pipe(near);
    });
    far.on("error", () => near.destroy());
    near.on("close", () => far.destroy());
  }
}
