import { once } from "node:events";
import type { Server as HttpServer } from "node:http";
import { type AddressInfo, createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer, type TlsOptions, Server as TlsServer } from "node:tls";
import { BatonError, messageOf } from "@baton/protocol";
import type { ConnectionInjector } from "@grpc/grpc-js";

const firstBytesTimeoutMs = 30_000;
/** No HTTP/1 method begins as HTTP/2's preface does. */
const http2Preface = "PRI";

/** One port for gRPC, which is HTTP/2, and for all the rest, which is HTTP/1.1. */
export class Listener {
  readonly #server: Server;
  readonly #sockets = new Set<Socket>();
  readonly #byPeer = new Map<string, Socket>();
  #tls: TlsOptions | undefined;
  #servers?: { http: HttpServer; grpc: ConnectionInjector };

  constructor(tls: TlsOptions | undefined) {
    const accept = (socket: Socket): void => this.#accept(socket);
    this.#tls = tls;
    const SNICallback: TlsOptions["SNICallback"] =
      tls?.SNICallback && ((...call): void => this.#tls?.SNICallback?.(...call));
    // Browsers offer both protocols and are given the first; gRPC clients offer only the second.
    this.#server = tls
      ? createTlsServer({ ...tls, SNICallback, noDelay: true, ALPNProtocols: ["http/1.1", "h2"] }, accept)
      : createServer({ noDelay: true }, accept);
  }

  /** New connections are shown these certificates. */
  renew(tls: TlsOptions | undefined): void {
    this.#tls = tls;
    if (tls && this.#server instanceof TlsServer) this.#server.setSecureContext(tls);
  }

  /** Returns the port. */
  async listen(host: string, port: number): Promise<number> {
    try {
      await once(this.#server.listen({ host, port, backlog: 4096 }), "listening");
    } catch (cause) {
      const inUse = (cause as NodeJS.ErrnoException).code === "EADDRINUSE";
      const message = inUse
        ? `Port ${port} is in use on ${host}. Stop what uses it, or pass another --port.`
        : `Can't listen on ${host}:${port}: ${messageOf(cause)}. Check --listen and --port.`;
      throw new BatonError("conflict", message, { cause });
    }
    return (this.#server.address() as AddressInfo).port;
  }

  serve(http: HttpServer, grpc: ConnectionInjector): void {
    this.#servers = { http, grpc };
    // Starts the HTTP server's watch for requests that never finish arriving.
    http.emit("listening");
  }

  /** `peer` is ADDRESS:PORT, which is all that gRPC tells of a call's connection. */
  socketFrom(peer: string): Socket | undefined {
    return this.#byPeer.get(peer);
  }

  /** Open connections go on. */
  stopAccepting(): void {
    this.#server.close();
  }

  close(): void {
    this.#server.close();
    this.#servers?.grpc.destroy();
    this.#servers?.http.close();
    for (const socket of this.#sockets) socket.destroy();
  }

  #accept(socket: Socket): void {
    const drop = (): void => void socket.destroy();
    this.#sockets.add(socket);
    const peer = `${socket.remoteAddress}:${socket.remotePort}`;
    this.#byPeer.set(peer, socket);
    socket.on("error", drop).on("close", () => {
      this.#sockets.delete(socket);
      if (this.#byPeer.get(peer) === socket) this.#byPeer.delete(peer);
    });
    socket.setTimeout(firstBytesTimeoutMs, drop);
    const route = (): void => {
      const first: Buffer | null = socket.read(http2Preface.length);
      if (!first) return;
      socket.off("readable", route).setTimeout(0, drop).unshift(first);
      if (!this.#servers) drop();
      else if (first.toString("latin1") === http2Preface) this.#servers.grpc.injectConnection(socket);
      else this.#servers.http.emit("connection", socket);
    };
    socket.on("readable", route);
  }
}
