import { EventEmitter, once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { eventually } from "../eventually.ts";

export interface Exchange {
  url: URL;
  body: string;
  bytes: Buffer;
  request: IncomingMessage;
  response: ServerResponse;
}

/** What the mocks of both chat platforms share: a loopback server, and the messages that people have been sent. */
export abstract class ChatPlatform<Sent extends { to: string; text: string }> {
  url = "";
  readonly sent: Sent[] = [];
  /** Requests that break the platform's documented rules. */
  readonly violations: string[] = [];
  protected readonly changes = new EventEmitter().setMaxListeners(0);
  readonly #server = createServer(async (request, response) => {
    const url = new URL(request.url ?? "", this.url);
    const bytes = await buffer(request).catch(() => undefined);
    const reply = bytes && (await this.answer({ url, body: bytes.toString(), bytes, request, response }));
    if (reply !== undefined) response.end(reply);
  });

  /** The body of the response. Undefined leaves the request unanswered. */
  protected abstract answer(exchange: Exchange): Promise<string | Buffer | undefined>;

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return this;
  }

  /** Fails if any request broke a rule. */
  stop() {
    this.#server.close();
    this.#server.closeAllConnections();
    if (this.violations.length > 0) throw new Error(`The platform refused:\n${this.violations.join("\n")}`);
  }

  textsTo(person: string | number) {
    return this.sent.filter(({ to }) => to === String(person)).map(({ text }) => text);
  }

  /** Waits for a message to the person that holds `part`. */
  async received(person: string | number, part: string) {
    const find = () => this.sent.find(({ to, text }) => to === String(person) && text.includes(part));
    return eventually(find).catch(() => {
      throw new Error(`No "${part}" among ${JSON.stringify(this.textsTo(person))}`);
    });
  }

  /** Holds a long poll until `isOver`, until its time is up, or until the client hangs up. */
  protected async hold(response: ServerResponse, seconds: number, isOver: () => unknown) {
    const timeUp = AbortSignal.timeout(seconds * 1000);
    timeUp.addEventListener("abort", () => this.changes.emit("change"));
    response.on("close", () => this.changes.emit("change"));
    while (!isOver() && !timeUp.aborted && !response.destroyed) await once(this.changes, "change");
  }
}
