import {
  type Bus,
  ByteStream,
  failureMessage,
  type Handlers,
  type Message,
  publishPacked,
  Requests,
  replyMessages,
} from "@baton/link";
import {
  type Append,
  type AppendResults_Result,
  BatonError,
  type Envelope,
  encode,
  HeartbeatReply,
  HeartbeatRequest,
  hasCode,
  LinkDefinition,
  limits,
  linkProtocol,
  type Method,
  messageOf,
  NodeCallsDefinition,
  NodeNotices,
  type Reach,
  routes,
  type StreamAddress,
  subjects,
  type Welcome,
} from "@baton/protocol";
import type { Clock, Random } from "@baton/runtime";
import type { Logger } from "pino";
import { type CallName, callByHttp, persist, type Request, type Response } from "./calls.ts";
import type { Http, StreamRequest, StreamResponse } from "./http.ts";
import { LiveStream } from "./live.ts";
import { Outbox } from "./outbox.ts";

export interface LinkOptions {
  nodeId: string;
  welcome: Welcome;
  bus: Bus;
  http: Http;
  clock: Clock;
  random: Random;
  log: Logger;
}

/** What a coordinator may ask of a node. */
export type NodeHandlers = Handlers<(typeof NodeCallsDefinition)["methods"]>;

/** A slow coordinator is given longer after each failure, so that resending doesn't add to its load. */
const timeoutMsAfter = (failures: number): number => Math.min(1500 * (1 + failures / 2), 30_000);

const unanswered = (): BatonError => new BatonError("unavailable", "No coordinator is answering.");

/**
 * A node's end of the link: calls with a reply, notices, and byte streams. The bus carries messages, and HTTP carries
 * whatever is large, so that no heartbeat queues behind it.
 */
export class Link {
  readonly welcome: Welcome;
  /** Called when the coordinator in use has failed to answer. The next to answer a heartbeat takes its place. */
  onCoordinatorLost: () => void = () => {};
  readonly #options: LinkOptions;
  readonly #requests: Requests;
  readonly #outbox: Outbox;
  readonly #inbox: string;
  /** Calls stay with one coordinator. In a queue group, a frozen one would go on swallowing its share. */
  #coordinatorId?: string;

  constructor(options: LinkOptions) {
    const { nodeId, welcome, bus, http, clock, random, log } = options;
    this.#options = options;
    this.welcome = welcome;
    // The random part keeps a late reply to an earlier boot from answering anything.
    this.#inbox = `${subjects.nodeInbox(nodeId)}.${random.hex(8)}`;
    this.#requests = new Requests(bus, clock, this.#inbox);
    this.#outbox = new Outbox(clock, {
      appends: async (appends, failures): Promise<AppendResults_Result[]> =>
        (await this.callOnce("append", { appends }, { failures })).results,
      live: (parts): void => publishPacked(bus, subjects.live(nodeId), parts),
    });
    // What was sent on the last connection, or with none, is lost.
    bus.onConnection((connected) => connected && this.#requests.abandon());
    http.watchStreams(welcome.leaseMs, clock, log);
  }

  /** Waits as long as it takes for an answer, or until `signal` is aborted. */
  call<Name extends CallName>(
    name: Name,
    request: Request<Name>,
    signal: AbortSignal,
    { expectLarge = false } = {},
  ): Promise<Response<Name>> {
    return persist(this.#options, signal, (failures) => this.callOnce(name, request, { failures, expectLarge }));
  }

  /** `expectLarge` says that the reply will likely be large, which saves the coordinator from making it twice. */
  async callOnce<Name extends CallName>(
    name: Name,
    request: Request<Name>,
    { failures = 0, expectLarge = false } = {},
  ): Promise<Response<Name>> {
    const { requestType, responseType }: Method = LinkDefinition.methods[name];
    const body = encode(requestType, request);
    const isLarge = expectLarge || body.length > limits.maxNatsRequestBytes;
    const reply = isLarge ? undefined : await this.#callByBus(name, body, timeoutMsAfter(failures));
    return responseType.decode(reply ?? (await this.#options.http.post(routes.link(name), body))) as never;
  }

  /** Sends an append with those of other sessions, and resends it until it has a verdict or `signal` is aborted. */
  append(append: Append, reach: Reach, signal: AbortSignal): Promise<Exclude<AppendResults_Result, "retry">> {
    return persist(this.#options, signal, async (failures) => {
      const result = await this.#outbox.addAppend(append, reach, failures);
      if (result === "retry") throw new BatonError("unavailable", "The database did not take the append.");
      // After a verdict that this release doesn't know, it is safe only to stop.
      return result === "stored" || result === "steer_waiting" ? result : "fenced";
    });
  }

  /** A session's way to send live events, which are notices to all coordinators. */
  liveStream(envelope: () => Envelope): LiveStream {
    const stream: LiveStream = new LiveStream(envelope, (urgent) => this.#outbox.addLive(stream, urgent));
    return stream;
  }

  /** The busier the node, the longer its messages wait for each other. */
  set runningSessions(count: number) {
    this.#outbox.runningSessions = count;
  }

  /** Sends bytes to one of the coordinator's `routes`, and returns its answer. Retried like `call`. */
  transfer(path: string, body: Uint8Array, signal: AbortSignal): Promise<Uint8Array> {
    return persist(this.#options, signal, () => this.#options.http.post(path, body));
  }

  /** A request and a response of any length, tried once. It may be silent for any time, and ends if its coordinator stops answering. */
  stream(path: string, request: StreamRequest): Promise<StreamResponse> {
    return this.#options.http.stream(path, request);
  }

  /** Opens this node's end of a two-way stream, whose client waits at `address`. */
  connect({ coordinatorId, streamId }: StreamAddress): Promise<ByteStream> {
    const { http, clock } = this.#options;
    const path = routes.nodeStream(coordinatorId, streamId);
    const dial = (): Promise<ByteStream> =>
      http.connect(path, (socket) => new ByteStream(socket, clock, { pings: true }));
    // The second attempt goes to the next coordinator.
    return dial().catch(dial);
  }

  /** `stream`, in the form that the model client takes. */
  get dispatcher(): Http["dispatcher"] {
    return this.#options.http.dispatcher;
  }

  /** Of the coordinator that a stream would go to now. */
  get url(): string {
    return this.#options.http.url;
  }

  /** Asks every coordinator, and takes the first answer. */
  async heartbeat(request: Omit<HeartbeatRequest, "protocol">, timeoutMs: number): Promise<HeartbeatReply> {
    const { nodeId, http } = this.#options;
    const body = encode(HeartbeatRequest, { ...request, protocol: linkProtocol });
    const answer = await this.#requests.send(subjects.heartbeat(nodeId), body, this.#inbox, timeoutMs);
    if (!answer) throw unanswered();
    const reply = HeartbeatReply.decode(answer);
    this.#coordinatorId ??= reply.coordinatorId;
    http.learn(reply.coordinatorUrls, reply.url);
    return reply;
  }

  /** Asks whether a boot has been ended, even if the bus refuses the node. It has no echo, and so renews no lease. */
  askStanding(boot: number, timeoutMs: number): Promise<HeartbeatReply> {
    const request = HeartbeatRequest.create({ boot, protocol: linkProtocol });
    return callByHttp(this.#options.http, "heartbeat", request, timeoutMs);
  }

  /** Begins to take coordinators' notices and calls. */
  serve(onNotices: (notices: NodeNotices) => void, handlers: NodeHandlers): void {
    const { bus, nodeId } = this.#options;
    bus.subscribe(subjects.notices(nodeId), ({ data }) => onNotices(NodeNotices.decode(data)));
    bus.subscribe(subjects.nodeCall(nodeId, "*"), (message) => this.#answer(handlers, message));
  }

  onConnection(listener: (connected: boolean) => void): void {
    this.#options.bus.onConnection(listener);
  }

  /** Turns to another coordinator on new connections, since these may be dead or lead to a frozen one. */
  reconnect(): void {
    const { bus, http } = this.#options;
    http.giveUpOn(http.url);
    bus.reconnect();
  }

  async close(): Promise<void> {
    this.#requests.abandon();
    this.#coordinatorId = undefined;
    await Promise.all([this.#options.bus.close(), this.#options.http.close()]);
  }

  /** Undefined if the reply is too large for the bus. */
  async #callByBus(name: CallName, body: Uint8Array, timeoutMs: number): Promise<Uint8Array | undefined> {
    const coordinatorId = this.#coordinatorId;
    if (!coordinatorId) throw unanswered();
    try {
      const subject = subjects.call(this.#options.nodeId, coordinatorId, name);
      const reply = await this.#requests.send(subject, body, this.#inbox, timeoutMs);
      if (!reply) throw unanswered();
      return reply;
    } catch (error) {
      if (hasCode(error, "reply_too_large")) return undefined;
      if (hasCode(error, "unavailable") && coordinatorId === this.#coordinatorId) {
        this.#coordinatorId = undefined;
        this.onCoordinatorLost();
      }
      throw error;
    }
  }

  async #answer(handlers: NodeHandlers, { subject, data, reply: replyTo = "" }: Message): Promise<void> {
    const { bus, http } = this.#options;
    const name = subject.slice(subject.lastIndexOf(".") + 1) as keyof NodeHandlers;
    try {
      if (!Object.hasOwn(handlers, name))
        throw new BatonError("conflict", "The node's Baton is too old for this. Upgrade it.");
      const { requestType, responseType }: Method = NodeCallsDefinition.methods[name];
      const body = encode(responseType, await handlers[name](requestType.decode(data) as never));
      if (body.length > limits.maxNatsRequestBytes) await callByHttp(http, "forwardReply", { replyTo, body });
      else for (const message of replyMessages(body)) bus.publish(replyTo, message);
    } catch (error) {
      bus.publish(
        replyTo,
        failureMessage(error instanceof BatonError ? error : new BatonError("internal", messageOf(error))),
      );
    }
  }
}
