import type { Config } from "@baton/config";
import { encodeFrame, errorFrame, type MessageSocket } from "@baton/link";
import { BatonError, limits, type ShellRequest, StreamFrame, type StreamRequest } from "@baton/protocol";
import { type Clock, sleep } from "@baton/runtime";
import { LRUCache } from "lru-cache";
import type { Logger } from "pino";
import type { Client } from "../auth/authenticator.ts";
import { decodeRequest } from "../http/bodies.ts";
import { toFault } from "../http/faults.ts";
import type { ExpectedStream } from "../link/streams/node-streams.ts";
import { splice } from "../link/streams/splice.ts";
import { requireSession, type Transactor } from "../registry/transactor.ts";
import { invalid } from "../session/checks.ts";
import { planForward, requestShell } from "../session/placement/streams.ts";
import { writeAudit } from "../store/audit.ts";
import { type AuthoriseParts, authoriseStream } from "./authorise.ts";
import type { ProcessesParts } from "./processes.ts";

export interface StreamsParts extends AuthoriseParts, ProcessesParts {
  transactor: Transactor;
  config: Config;
  clock: Clock;
  log: Logger;
}

/** A holder may let go of its session just as it is asked for a shell. */
const askAgainMs = 100;
/** A browser opens many connections to one port, and the audit needs only one line for them. */
const auditForwardEveryMs = 3_600_000;

function checkShell({ command, term }: ShellRequest): void {
  const { maxCommandBytes } = limits.streams;
  if (Buffer.byteLength(command) > maxCommandBytes || command.includes("\0"))
    throw invalid(`A command has at most ${maxCommandBytes} bytes, and no NUL. Send a longer script on stdin.`);
  if (!/^[\w.+-]{0,64}$/.test(term)) throw invalid("That is not the name of a kind of terminal. Check TERM.");
}

/** Joins clients to shells and ports on their sessions' nodes. */
export class ClientStreams {
  readonly #parts: StreamsParts;
  readonly #auditedForwards: LRUCache<string, true>;

  constructor(parts: StreamsParts) {
    this.#parts = parts;
    const perf = { now: (): number => parts.clock.monotonic() };
    this.#auditedForwards = new LRUCache({ max: 10_000, ttl: auditForwardEveryMs, ttlResolution: 0, perf });
  }

  /** `signal` is aborted when the client has gone, or its credential has. Never rejects. */
  async serve(client: MessageSocket, caller: Client, signal: AbortSignal): Promise<void> {
    const { link, clock, log } = this.#parts;
    const expected = link.streams.expect();
    const fail = (error: unknown): void => {
      client.send(encodeFrame(errorFrame(toFault(error, log))));
      client.close();
      expected.cancel();
      void expected.socket.then((node) => node.close());
    };
    signal.addEventListener("abort", () => fail(signal.reason));
    try {
      const request = await this.#readRequest(client, signal);
      const node = await this.#reachNode(request, caller, expected, signal);
      signal.throwIfAborted();
      splice(client, node, clock);
      node.send(encodeFrame({ $case: "request", value: request }));
    } catch (error) {
      if (!signal.aborted) fail(error);
    }
  }

  async #readRequest(client: MessageSocket, signal: AbortSignal): Promise<StreamRequest> {
    const first = new Promise<Uint8Array>((resolve) => {
      client.onMessage = resolve;
    });
    const message = await this.#within(limits.streams.silenceMs, first, signal);
    const { kind } = decodeRequest(StreamFrame, message ?? new Uint8Array());
    if (kind?.$case !== "request") throw invalid("A stream begins with a `request`.");
    return kind.value;
  }

  async #reachNode(
    request: StreamRequest,
    caller: Client,
    expected: ExpectedStream,
    signal: AbortSignal,
  ): Promise<MessageSocket> {
    const id = await authoriseStream(this.#parts, { caller, signal }, "write", request.sessionId);
    const { target } = request;
    if (!target) throw invalid("The request names neither a shell nor a port.");
    const socket =
      target.$case === "shell"
        ? await this.#openShell(id, target.value, caller, expected, signal)
        : await this.#openPort(id, target.value, caller, expected, signal);
    if (socket) return socket;
    throw new BatonError("unavailable", "The session's node did not connect in time. Try again.");
  }

  /** Waits long enough for a node that has died in silence to be replaced. */
  async #openShell(
    sessionId: string,
    shell: ShellRequest,
    { userId }: Client,
    expected: ExpectedStream,
    signal: AbortSignal,
  ): Promise<MessageSocket | undefined> {
    const { store, transactor, config, clock } = this.#parts;
    checkShell(shell);
    await writeAudit(store.sql, { userId, action: "session.shell", target: sessionId, detail: shell.command });
    const deadlineMs = clock.monotonic() + 2 * config.cluster.leaseMs + limits.streams.connectMs;
    let socket: MessageSocket | undefined;
    while (!socket && clock.monotonic() < deadlineMs) {
      await transactor.change({
        ids: [sessionId],
        decide(tx) {
          expected.nodeId = requestShell(requireSession(tx, sessionId), expected.address, tx);
        },
      });
      socket = await this.#within(askAgainMs, expected.socket, signal);
    }
    return socket;
  }

  async #openPort(
    sessionId: string,
    port: number,
    { userId, tokenId }: Client,
    expected: ExpectedStream,
    signal: AbortSignal,
  ): Promise<MessageSocket | undefined> {
    const { store, transactor, link } = this.#parts;
    if (port < 1 || port > 65_535) throw invalid("A port is a number from 1 to 65535.");
    const key = `${tokenId} ${sessionId} ${port}`;
    if (!this.#auditedForwards.has(key)) {
      await writeAudit(store.sql, { userId, action: "session.forward", target: sessionId, detail: `port ${port}` });
      this.#auditedForwards.set(key, true);
    }
    const { nodeId, request } = await transactor.change({
      ids: [sessionId],
      decide: (tx) => planForward(requireSession(tx, sessionId), expected.address, tx),
    });
    expected.nodeId = nodeId;
    await link.call(nodeId, "forward", request, limits.streams.connectMs);
    return this.#within(limits.streams.connectMs, expected.socket, signal);
  }

  /** Undefined if `promise` takes longer. */
  async #within<Value>(ms: number, promise: Promise<Value>, signal: AbortSignal): Promise<Value | undefined> {
    const settled = new AbortController();
    const timeout = sleep(this.#parts.clock, ms, AbortSignal.any([signal, settled.signal])).then(() => undefined);
    return Promise.race([promise, timeout]).finally(() => settled.abort());
  }
}
