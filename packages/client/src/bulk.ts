import { once } from "node:events";
import type { Agent, IncomingMessage } from "node:http";
import { type Credential, errorFromResponse, unreachable } from "@baton/protocol";
import { HttpsProxyAgent } from "https-proxy-agent";

// An import would read every export, and one of those loads undici.
const http = process.getBuiltinModule("node:http");
const https = process.getBuiltinModule("node:https");

/** An idle connection is dropped before a coordinator or a proxy would drop it. */
const idleMs = 4000;
const silenceMs = 120_000;

/** Posts files' content. It uses Node's own client, since a short command would spend a quarter second loading undici. */
export class BulkConnection {
  readonly #credential: Credential;
  readonly #proxy: URL | undefined;
  readonly #scheme: typeof http | typeof https;
  readonly #agent: Agent;

  constructor(credential: Credential, proxy: URL | undefined) {
    this.#credential = credential;
    this.#proxy = proxy;
    this.#scheme = credential.url.startsWith("https:") ? https : http;
    const options = { keepAlive: true, timeout: idleMs };
    this.#agent = proxy ? new HttpsProxyAgent(proxy, options) : new this.#scheme.Agent(options);
  }

  async post(path: string, body: Uint8Array): Promise<Uint8Array> {
    const { url, secret, ca } = this.#credential;
    const headers = { authorization: `Bearer ${secret}` };
    const options = { method: "POST", headers, ca, agent: this.#agent, timeout: silenceMs };
    try {
      const request = this.#scheme.request(url + path, options);
      request.on("timeout", () => request.destroy(new Error("ETIMEDOUT"))).on("error", () => {});
      const [response] = (await once(request.end(body), "response")) as [IncomingMessage];
      const bytes = Buffer.concat(await response.toArray());
      if (response.statusCode !== 200) throw errorFromResponse(response.statusCode ?? 0, bytes.toString());
      return bytes;
    } catch (error) {
      throw unreachable(url, error, this.#proxy);
    }
  }

  close(): void {
    this.#agent.destroy();
  }
}
