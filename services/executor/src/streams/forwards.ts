import { joinSocket } from "@baton/link/join-socket";
import { BatonError, type ForwardRequest, limits } from "@baton/protocol";
import type { NodeTools } from "@baton/tools";
import type { Logger } from "pino";
import type { Link } from "../link/link.ts";
import { serveStream } from "./serve.ts";

interface Options {
  name: string;
  link: Link;
  log: Logger;
  tools: Pick<NodeTools, "portsOf">;
}

/** The connections that clients have to ports of this node. */
export class Forwards {
  readonly #options: Options;
  /** With the id of each one's session. */
  readonly #open = new Map<AbortController, string>();

  constructor(options: Options) {
    this.#options = options;
  }

  /** Throws if the session may not forward. Any later failure goes to the client through the stream. */
  open(request: ForwardRequest): void {
    const { name, tools } = this.#options;
    const { address, sessionId } = request;
    const connect = tools.portsOf(request);
    if (!address) return;
    if (this.#open.size >= limits.streams.maxForwards)
      throw new BatonError("rate_limited", `${name} already carries ${this.#open.size} forwarded connections.`);
    const ending = new AbortController();
    this.#open.set(ending, sessionId);
    void serveStream(this.#options, address, ending.signal, async (stream, { target, checkOnly }) => {
      if (target?.$case !== "port") return;
      const socket = checkOnly ? undefined : await connect(target.value);
      if (!socket && !checkOnly)
        throw new BatonError("conflict", `Nothing listens on port ${target.value} on ${name}.`);
      stream.send({ $case: "opened", value: name });
      if (socket) await joinSocket(stream, socket);
    }).then(() => this.#open.delete(ending));
  }

  /** Without an id, those of every session. */
  end(reason: BatonError, sessionId?: string): void {
    for (const [ending, id] of this.#open) if ((sessionId ?? id) === id) ending.abort(reason);
  }
}
