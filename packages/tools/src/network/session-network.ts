import type { AddressInfo, Server, Socket } from "node:net";
import { isLoopback } from "@baton/config/address";
import { limits } from "@baton/protocol";
import { type Destination, dial, type HostJudge, isListening } from "./dial.ts";
import { NetworkNamespace } from "./namespace.ts";
import { serveProxy } from "./proxy.ts";

/** One process tree's use of the network. */
export interface Membership {
  prefix: string[];
  env: NodeJS.ProcessEnv;
  leave(): void;
}

function proxyEnvironment(url: string): NodeJS.ProcessEnv {
  const settings = { http_proxy: url, https_proxy: url, all_proxy: undefined, no_proxy: "" };
  const upperCase = Object.entries(settings).map(([name, value]) => [name.toUpperCase(), value]);
  const npm = { npm_config_proxy: url, npm_config_https_proxy: url, npm_config_noproxy: "" };
  return { ...settings, ...Object.fromEntries(upperCase), ...npm, NODE_USE_ENV_PROXY: "1" };
}

/**
 * The network of a session's confined processes: a loopback that they share, on which a proxy is the only way out. It
 * lasts while any of them runs, and a little longer.
 */
export class SessionNetwork {
  readonly #namespace = new NetworkNamespace();
  readonly #judge: HostJudge;
  readonly #onClose: () => void;
  readonly #proxyUrl: Promise<string>;
  #closeProxy?: () => void;
  #members = 0;
  #idleTimer?: NodeJS.Timeout;

  constructor(judge: HostJudge, onClose: () => void) {
    this.#judge = judge;
    this.#onClose = onClose;
    this.#proxyUrl = this.#namespace.listen().then((listener) => {
      const { port } = listener.address() as AddressInfo;
      this.#closeProxy = serveProxy(listener, (destination) => this.#dial(destination));
      return `http://127.0.0.1:${port}`;
    });
    this.#proxyUrl.catch(() => this.close());
    this.#closeWhenIdle();
  }

  get isOpen(): boolean {
    return this.#namespace.isOpen;
  }

  async join(): Promise<Membership> {
    clearTimeout(this.#idleTimer);
    this.#members++;
    const env = proxyEnvironment(await this.#proxyUrl);
    const leave = (): void => {
      if (--this.#members === 0) this.#closeWhenIdle();
    };
    return { env, leave, prefix: this.#namespace.prefix };
  }

  /** On a free port of its loopback, for a process that is about to join. */
  listen(): Promise<Server> {
    if (this.#members === 0) this.#idleTimer?.refresh();
    return this.#namespace.listen();
  }

  /** To a server that one of the session's commands runs. Undefined if there is none. */
  connect(port: number): Promise<Socket | undefined> {
    return this.#namespace.connect("localhost", port);
  }

  close(): void {
    clearTimeout(this.#idleTimer);
    this.#proxyUrl.then(
      () => this.#closeProxy?.(),
      () => {},
    );
    this.#namespace.close();
    this.#onClose();
  }

  #closeWhenIdle(): void {
    this.#idleTimer = setTimeout(() => this.close(), limits.sandbox.idleMs).unref();
  }

  /** Loopback means the session's own, unless only the node has a server on that port. */
  async #dial(destination: Destination): Promise<Socket | undefined> {
    const { host, port } = destination;
    if (host !== "localhost" && !isLoopback(host)) return dial(destination, this.#judge);
    const own = await this.#namespace.connect(host, port);
    // A command that waits for its own server to start must not raise a question with each try.
    return own ?? ((await isListening(port)) ? dial(destination, this.#judge) : undefined);
  }
}
