import { setTimeout as sleep } from "node:timers/promises";
import {
  BatonError,
  encode,
  errorFromWire,
  hasCode,
  LinkDefinition,
  LinkReply,
  type Method,
  type RequestOf,
  type ResponseOf,
  routes,
  subjects,
} from "@baton/protocol";
import type { NatsConnection } from "@nats-io/transport-node";
import { AppendSocket } from "./append-socket.ts";
import { Departures } from "./departures.ts";
import type { CoordinatorHttp } from "./http.ts";
import { Requests } from "./requests.ts";

type Methods = (typeof LinkDefinition)["methods"];

/** Anything larger goes by HTTP, on a connection of its own, so that no heartbeat queues behind it. */
export const maxNatsRequestBytes = 192 * 1024;
const firstTimeoutMs = 1500;
const maxTimeoutMs = 30_000;

const unanswered = (): BatonError => new BatonError("unavailable", "No coordinator is answering.");

/** Repeats `attempt` for as long as the cluster is out of reach. */
export async function persist<Result>(
  attempt: (failures: number) => Promise<Result>,
  signal: AbortSignal,
): Promise<Result> {
  for (let failures = 0; ; failures++) {
    signal.throwIfAborted();
    try {
      return await attempt(failures);
    } catch (error) {
      if (!hasCode(error, "unavailable")) throw error;
      await sleep(Math.min(10 * 2 ** failures, 1000), undefined, { signal });
    }
  }
}

export async function callByHttp<Name extends keyof Methods>(
  http: CoordinatorHttp,
  name: Name,
  request: RequestOf<Methods[Name]>,
  timeoutMs?: number,
): Promise<ResponseOf<Methods[Name]>> {
  const { requestType, responseType }: Method = LinkDefinition.methods[name];
  return responseType.decode(await http.post(routes.link(name), encode(requestType, request), timeoutMs)) as never;
}

/** The node's calls to the cluster. They stay with one coordinator, which batches better, until it fails to answer. */
export class Link {
  readonly nodeId: string;
  readonly nats: NatsConnection;
  readonly http: CoordinatorHttp;
  /** Called when the coordinator in use has failed to answer. The next to answer a heartbeat takes its place. */
  onDoubt: () => void = () => {};
  coordinatorId?: string;
  readonly departures = new Departures();
  readonly appendSocket: AppendSocket;
  readonly #requests: Requests;

  constructor(nodeId: string, nats: NatsConnection, http: CoordinatorHttp) {
    this.nodeId = nodeId;
    this.nats = nats;
    this.http = http;
    this.appendSocket = new AppendSocket(http);
    this.#requests = new Requests(nats, subjects.replies(nodeId));
  }

  /** Waits as long as it takes for an answer, or until `signal` is aborted. */
  call<Name extends keyof Methods>(
    name: Name,
    request: RequestOf<Methods[Name]>,
    signal: AbortSignal,
  ): Promise<ResponseOf<Methods[Name]>> {
    return persist((failures) => this.callOnce(name, request, failures), signal);
  }

  /** A slow coordinator is given longer after each failure, so that resending doesn't add to its load. */
  async callOnce<Name extends keyof Methods>(
    name: Name,
    request: RequestOf<Methods[Name]>,
    failures: number,
  ): Promise<ResponseOf<Methods[Name]>> {
    const { requestType, responseType }: Method = LinkDefinition.methods[name];
    const body = encode(requestType, request);
    const { coordinatorId } = this;
    if (body.length > maxNatsRequestBytes)
      return responseType.decode(await this.http.post(routes.link(name), body)) as never;
    try {
      if (!coordinatorId) throw unanswered();
      const timeoutMs = Math.min(firstTimeoutMs * (1 + failures / 2), maxTimeoutMs);
      const reply = await (name === "append" && failures === 0 && this.appendSocket.isOpen
        ? this.appendSocket.send(body, timeoutMs)
        : this.request(subjects.call(this.nodeId, coordinatorId, name), body, timeoutMs));
      if (!reply) throw unanswered();
      return responseType.decode(reply) as never;
    } catch (error) {
      if (hasCode(error, "reply_too_large")) return callByHttp(this.http, name, request);
      if (hasCode(error, "unavailable") && coordinatorId && coordinatorId === this.coordinatorId) {
        this.coordinatorId = undefined;
        this.onDoubt();
      }
      throw error;
    }
  }

  async request(subject: string, body: Uint8Array, timeoutMs: number): Promise<Uint8Array> {
    const answer = await this.#requests.send(subject, body, timeoutMs);
    if (!answer) throw unanswered();
    const { error, body: reply } = LinkReply.decode(answer);
    if (error) throw errorFromWire(error.code, error.message);
    return reply;
  }

  publish(subject: string, payload: Uint8Array): void {
    if (!this.nats.isClosed()) this.nats.publish(subject, payload);
  }

  close(): Promise<void> {
    this.appendSocket.drop();
    return this.nats.close();
  }
}
