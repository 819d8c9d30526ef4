import type { Readable } from "node:stream";
import { proxyFor } from "@baton/config/proxy";
import { type MessageSocket, overWebSocket } from "@baton/link";
import { type CaChange, errorFromResponse, routes, unreachable } from "@baton/protocol";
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

/** What the link needs of its transport for bulk. A test can pass its own. */
export type Http = Omit<CoordinatorHttp, "authorization" | "ca" | "urls" | "onLearn" | "dial">;

/** The connections to one coordinator. Streams have their own, so that they can be dropped together. */
interface Connections {
  posts: Dispatcher;
  streams: Dispatcher;
  streamPool?: Pool;
}

const connectTimeoutMs = 5000;
const answerTimeoutMs = 30_000;
/** The wait for an answer begins when the request does, so it allows for an upload this slow. */
const slowestBytesPerMs = 25;

/** HTTP to one coordinator at a time, with the node's credential. */
export class CoordinatorHttp {
  readonly authorization: string;
  ca?: string;
  /** Called after `learn`, and when `ca` has changed. */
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

  /** Takes note of the cluster's addresses, and of which has just answered. */
  learn(urls: readonly string[], answering?: string): void {
    // A node that dials none of these is behind a tunnel or a proxy of its own, where they may mean something else.
    if (!urls.some((url) => this.#urls.includes(url))) return;
    const first = answering !== undefined && urls.includes(answering) ? answering : this.url;
    this.#urls = [...new Set([first, ...urls])];
    this.onLearn();
  }

  /** Stops trusting a CA that the cluster has replaced. Any other, such as a proxy's, stays. */
  followCa(change: CaChange | undefined): void {
    if (!change?.former.some((former) => former.trim() === this.ca?.trim())) return;
    this.ca = change.current;
    // Requests under way are finished first.
    for (const { posts, streams } of this.#connections.values())
      void Promise.allSettled([posts.close(), streams.close()]);
    this.#connections.clear();
    this.onLearn();
  }

  /** Turns to the next coordinator, unless that has been done since `url` was read. */
  giveUpOn(url: string): void {
    if (url === this.url) this.#urls.push(...this.#urls.splice(0, 1));
  }

  /** Rejects with a `BatonError` unless the status is 200. */
  async post(path: string, body: Uint8Array, timeoutMs = answerTimeoutMs): Promise<Uint8Array> {
    const headersTimeout = timeoutMs + Math.floor(body.length / slowestBytesPerMs);
    const options = this.#addressed({ path, method: "POST", body, headersTimeout, bodyTimeout: timeoutMs });
    try {
      const response = await this.#connectionsTo(options.origin).posts.request(options);
      if (response.statusCode !== 200) throw errorFromResponse(response.statusCode, await response.body.text());
      return await response.body.bytes();
    } catch (error) {
      throw this.#failed(options.origin, error);
    }
  }

  async stream(path: string, { signal, ...request }: StreamRequest): Promise<StreamResponse> {
    const options = this.#addressed({ ...request, path, method: "POST", headersTimeout: 0, bodyTimeout: 0 });
    try {
      const { statusCode, headers, body } = await this.#connectionsTo(options.origin).streams.request({
        ...options,
        signal,
      });
      return { status: statusCode, headers, body };
    } catch (error) {
      throw signal.aborted ? signal.reason : this.#failed(options.origin, error);
    }
  }

  /** `stream` in undici's own form. */
  readonly dispatcher: Pick<Dispatcher, "dispatch"> = {
    dispatch: (options, handler): boolean =>
      this.#connectionsTo(this.url).streams.dispatch(this.#addressed(options), handler),
  };

  /**
   * From now on, probes each coordinator that has open streams, and ends them if it doesn't answer within `timeoutMs`.
   * A stream's own silence proves nothing, since a model may say nothing for minutes.
   */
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

  /** `use` gets the socket before any message can arrive. Rejects with `unavailable`, and turns to the next coordinator. */
  connect<Result>(path: string, use: (socket: MessageSocket) => Result): Promise<Result> {
    const { url } = this;
    const webSocket = this.dial(path);
    return new Promise((resolve, reject) => {
      const refuse = (error: Error): void => reject(this.#failed(url, error));
      webSocket.on("error", () => webSocket.terminate()).once("error", refuse);
      webSocket.once("open", () => resolve(use(overWebSocket(webSocket.off("error", refuse)))));
    });
  }

  async close(): Promise<void> {
    this.#probeTimer?.cancel();
    await Promise.all(
      [...this.#connections.values()].flatMap(({ posts, streams }) => [posts.destroy(), streams.destroy()]),
    );
  }

  /** Directs a request to the coordinator in use, whatever origin it names. */
  #addressed(options: Dispatcher.DispatchOptions): Dispatcher.DispatchOptions & { origin: string } {
    return {
      ...options,
      origin: this.url,
      headers: { ...(options.headers as object), authorization: this.authorization },
    };
  }

  #failed(url: string, error: unknown): Error {
    const fault = unreachable(url, error, proxyFor(url));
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
