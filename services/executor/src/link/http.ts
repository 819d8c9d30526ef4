import type { Readable } from "node:stream";
import { proxyFor } from "@baton/config/proxy";
import { errorFromResponse, routes, unreachable } from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import { HttpsProxyAgent } from "https-proxy-agent";
import type { Logger } from "pino";
import { Agent, type Dispatcher, Pool, ProxyAgent } from "undici";
import WebSocket from "ws";

export interface StreamRequest {
  body: Uint8Array | Readable;
  headers?: Record<string, string>;
  signal: AbortSignal;
}

export interface StreamResponse {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Read it to its end, or destroy it. */
  body: Readable;
}

/** The transport for bulk: requests to one coordinator at a time, with the node's credential. */
export interface Http {
  /** Of the coordinator in use. */
  readonly url: string;
  /** Rejects with a `BatonError` unless the status is 200. */
  post(path: string, body: Uint8Array, timeoutMs?: number): Promise<Uint8Array>;
  stream(path: string, request: StreamRequest): Promise<StreamResponse>;
  /** `stream` in undici's own form. Each request goes to the coordinator in use, whatever its origin. */
  readonly dispatcher: Pick<Dispatcher, "dispatch">;
  /** From now on, a coordinator that has open streams and doesn't answer within `timeoutMs` loses them. */
  watchStreams(timeoutMs: number, clock: Clock, log: Logger): void;
  /** Takes note of the cluster's addresses, and of which has just answered. */
  learn(urls: readonly string[], answering?: string): void;
  /** Turns to the next coordinator, unless that has been done since `url` was read. */
  giveUpOn(url: string): void;
  close(): Promise<void>;
}

/** The connections to one coordinator. Streams have their own, so that they can be dropped together. */
interface Connections {
  posts: Dispatcher;
  streams: Dispatcher;
  streamPool?: Pool;
}

const connectTimeoutMs = 5000;
const answerTimeoutMs = 30_000;

export class CoordinatorHttp implements Http {
  readonly authorization: string;
  readonly ca?: string;
  /** Called after `learn`. */
  onLearn: () => void = () => {};
  /** The one in use comes first. */
  #urls: string[];
  readonly #connections = new Map<string, Connections>();
  #probeTimer?: Timer;

  constructor(urls: readonly string[], { secret, ca }: { secret: string; ca?: string }) {
    this.#urls = [...new Set(urls)];
    this.authorization = `Bearer ${secret}`;
    this.ca = ca;
  }

  get url(): string {
    return this.#urls[0] ?? "";
  }

  get urls(): readonly string[] {
    return this.#urls;
  }

  learn(urls: readonly string[], answering?: string): void {
    // A node that dials none of these is behind a tunnel or a proxy of its own, where they may mean something else.
    if (!urls.some((url) => this.#urls.includes(url))) return;
    const first = answering !== undefined && urls.includes(answering) ? answering : this.url;
    this.#urls = [...new Set([first, ...urls])];
    this.onLearn();
  }

  giveUpOn(url: string): void {
    if (url === this.url) this.#urls.push(...this.#urls.splice(0, 1));
  }

  async post(path: string, body: Uint8Array, timeoutMs = answerTimeoutMs): Promise<Uint8Array> {
    const { url, authorization } = this;
    try {
      const response = await this.#connectionsTo(url).posts.request({
        origin: url,
        path,
        method: "POST",
        headers: { authorization },
        body,
        headersTimeout: timeoutMs,
        bodyTimeout: timeoutMs,
      });
      if (response.statusCode !== 200) throw errorFromResponse(response.statusCode, await response.body.text());
      return await response.body.bytes();
    } catch (error) {
      throw this.#failed(url, error);
    }
  }

  async stream(path: string, { body, headers, signal }: StreamRequest): Promise<StreamResponse> {
    const { url, authorization } = this;
    try {
      const response = await this.#connectionsTo(url).streams.request({
        origin: url,
        path,
        method: "POST",
        headers: { ...headers, authorization },
        body,
        signal,
        headersTimeout: 0,
        bodyTimeout: 0,
      });
      return { status: response.statusCode, headers: response.headers, body: response.body };
    } catch (error) {
      throw signal.aborted ? signal.reason : this.#failed(url, error);
    }
  }

  readonly dispatcher: Http["dispatcher"] = {
    dispatch: (options, handler): boolean => {
      const { url, authorization } = this;
      const headers = { ...(options.headers as Record<string, string>), authorization };
      return this.#connectionsTo(url).streams.dispatch({ ...options, origin: url, headers }, handler);
    },
  };

  /** A model may rightly say nothing for minutes, so a stream's silence can't tell that its coordinator is frozen. */
  watchStreams(timeoutMs: number, clock: Clock, log: Logger): void {
    this.#probeTimer = clock.after(timeoutMs / 2, () => {
      this.watchStreams(timeoutMs, clock, log);
      for (const [url, connections] of this.#connections) {
        if (connections.streamPool?.stats.size) void this.#probe(url, connections, timeoutMs, clock, log);
      }
    });
  }

  dial(path: string): WebSocket {
    const { url, ca, authorization } = this;
    const proxy = proxyFor(url);
    const agent = proxy && new HttpsProxyAgent(proxy, { timeout: connectTimeoutMs });
    const options = { ca, agent, headers: { authorization }, handshakeTimeout: 2000 };
    return new WebSocket(url.replace(/^http/, "ws") + path, options);
  }

  async close(): Promise<void> {
    this.#probeTimer?.cancel();
    await Promise.all(
      [...this.#connections.values()].flatMap(({ posts, streams }) => [posts.destroy(), streams.destroy()]),
    );
  }

  #failed(url: string, error: unknown): Error {
    const fault = unreachable(url, error);
    if (fault.code === "unavailable") this.giveUpOn(url);
    return fault;
  }

  #connectionsTo(url: string): Connections {
    let connections = this.#connections.get(url);
    if (!connections) {
      connections = { posts: this.#newAgent(url), streams: this.#newStreamAgent(url) };
      this.#connections.set(url, connections);
    }
    return connections;
  }

  #newAgent(url: string, factory?: Agent.Options["factory"]): Dispatcher {
    const proxy = proxyFor(url);
    const tls = { ca: this.ca, timeout: connectTimeoutMs };
    return proxy ? new ProxyAgent({ uri: proxy.href, requestTls: tls, factory }) : new Agent({ connect: tls, factory });
  }

  #newStreamAgent(url: string): Dispatcher {
    return this.#newAgent(url, (origin, options) => (this.#connectionsTo(url).streamPool = new Pool(origin, options)));
  }

  /** Only silence counts: a coordinator that is stopping refuses connections, yet finishes the streams that it has. */
  async #probe(url: string, connections: Connections, timeoutMs: number, clock: Clock, log: Logger): Promise<void> {
    const { streams } = connections;
    const timer = clock.after(timeoutMs, () => {
      if (connections.streams !== streams) return;
      log.warn({ url }, "A coordinator that relays model requests has stopped answering");
      Object.assign(connections, { streams: this.#newStreamAgent(url), streamPool: undefined });
      this.giveUpOn(url);
      void streams.destroy(new Error("the coordinator that relays it has stopped answering"));
    });
    await streams
      .request({ origin: url, path: routes.liveness, method: "GET" })
      .then(({ body }) => body.dump())
      .catch(() => {});
    timer.cancel();
  }
}
