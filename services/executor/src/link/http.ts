import { errorFromResponse, unreachable } from "@baton/protocol";
import { Agent, request } from "undici";
import WebSocket from "ws";

const answerTimeoutMs = 30_000;

/** HTTP to whichever coordinator is answering. */
export class CoordinatorHttp {
  /** The one in use comes first. */
  #urls: string[];
  readonly authorization: string;
  readonly ca?: string;
  readonly #agent: Agent;

  constructor(urls: readonly string[], { secret, ca }: { secret: string; ca?: string }) {
    this.#urls = [...new Set(urls)];
    this.authorization = `Bearer ${secret}`;
    this.ca = ca;
    this.#agent = new Agent({ connect: { ca, timeout: 5000 } });
  }

  get url(): string {
    return this.#urls[0] ?? "";
  }

  get urls(): readonly string[] {
    return this.#urls;
  }

  /**
   * Takes on the cluster's list only if this node dials one of its addresses already. A node behind a tunnel or a
   * proxy of its own would otherwise dial addresses that mean something else where it is.
   */
  learn(urls: readonly string[], answering?: string): void {
    if (!urls.some((url) => this.#urls.includes(url))) return;
    const first = answering !== undefined && urls.includes(answering) ? answering : this.url;
    this.#urls = [...new Set([first, ...urls])];
  }

  /** Turns to the next coordinator, unless that has been done since `url` was taken. */
  giveUpOn(url: string): void {
    if (url === this.url) this.#urls.push(...this.#urls.splice(0, 1));
  }

  async post(path: string, body: Uint8Array, timeoutMs = answerTimeoutMs): Promise<Uint8Array> {
    const { url, authorization } = this;
    try {
      const response = await request(url + path, {
        method: "POST",
        headers: { authorization },
        body,
        dispatcher: this.#agent,
        headersTimeout: timeoutMs,
        bodyTimeout: timeoutMs,
      });
      if (response.statusCode !== 200) throw errorFromResponse(response.statusCode, await response.body.text());
      return await response.body.bytes();
    } catch (error) {
      const fault = unreachable(url, error);
      if (fault.code === "unavailable") this.giveUpOn(url);
      throw fault;
    }
  }

  dial(path: string): WebSocket {
    const { url, ca, authorization } = this;
    return new WebSocket(url.replace(/^http/, "ws") + path, { ca, headers: { authorization }, handshakeTimeout: 2000 });
  }

  close(): Promise<void> {
    return this.#agent.destroy();
  }
}
