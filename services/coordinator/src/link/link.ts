import {
  type Bus,
  failureMessage,
  type Handlers,
  type Message,
  publishPacked,
  Requests,
  replyMessages,
} from "@baton/link";
import {
  BatonError,
  type Empty,
  encode,
  type ForwardedReply,
  LinkDefinition,
  LiveBatch,
  limits,
  type Method,
  NodeCallsDefinition,
  NodeNotices,
  type RequestOf,
  type ResponseOf,
  subjects,
} from "@baton/protocol";
import type { Clock, Random } from "@baton/runtime";
import type { Logger } from "pino";
import { decodeRequest } from "../http/bodies.ts";
import { toFault } from "../http/faults.ts";
import { NodeStreams } from "./streams/node-streams.ts";

/** What an enrolled node may ask. */
export type LinkHandlers = Handlers<Omit<(typeof LinkDefinition)["methods"], "enrol">, [nodeId: string]>;
type NodeCalls = (typeof NodeCallsDefinition)["methods"];

interface LinkOptions {
  clock: Clock;
  random: Random;
  log: Logger;
}

export const nodeTooOld =
  "This node's Baton is too old for its cluster. Upgrade it to the cluster's release, and start it again. Its sessions and files are kept.";

const encodeNotice = (notice: Partial<NodeNotices>): Uint8Array =>
  encode(NodeNotices, { assignments: [], controls: [], resendLive: [], reconcile: false, ...notice });

/** NATS lets a node publish only under its own id, so the subject says who is speaking. */
const senderOf = (subject: string): string => subject.split(".", 3)[2] ?? "";

/** A coordinator's end of the link: calls with a reply in both directions, notices, and two-way streams. */
export class Link {
  readonly streams: NodeStreams;
  readonly #bus: Bus;
  readonly #coordinatorId: string;
  readonly #log: Logger;
  readonly #requests: Requests;
  #handlers?: LinkHandlers;

  constructor(bus: Bus & { bulk: Bus }, coordinatorId: string, { clock, random, log }: LinkOptions) {
    this.streams = new NodeStreams(bus.bulk, coordinatorId, clock, random);
    this.#bus = bus;
    this.#coordinatorId = coordinatorId;
    this.#log = log;
    this.#requests = new Requests(bus, clock, subjects.coordinatorInbox("*", coordinatorId));
  }

  /** Begins to take nodes' calls and live events. */
  serve(handlers: LinkHandlers, onLive: (batch: LiveBatch, nodeId: string) => void): void {
    this.#handlers = handlers;
    this.#bus.subscribe(subjects.heartbeat("*"), (message) => this.#answerOnBus(message));
    this.#bus.subscribe(subjects.call("*", this.#coordinatorId, "*"), (message) => this.#answerOnBus(message));
    this.#bus.subscribe(subjects.live("*"), ({ subject, data }) => onLive(LiveBatch.decode(data), senderOf(subject)));
  }

  /** Runs one call of a node, from bytes to bytes, whichever transport has brought it. */
  async answer(name: string, nodeId: string, body: Uint8Array): Promise<Uint8Array> {
    // A node of 0.1.0 starts with this call. It prints a `conflict` and exits; other codes make it retry or enrol again.
    if (name === "hello") throw new BatonError("conflict", nodeTooOld);
    if (!this.#handlers || !Object.hasOwn(this.#handlers, name))
      throw new BatonError("not_found", `The coordinator has no call ${name.slice(0, 40)}.`);
    const key = name as keyof LinkHandlers;
    const { requestType, responseType }: Method = LinkDefinition.methods[key];
    const maxParts = key === "restoreSnapshot" ? limits.maxTreeRequestParts : limits.maxRequestParts;
    return encode(responseType, await this.#handlers[key](decodeRequest(requestType, body, maxParts) as never, nodeId));
  }

  /** Asks a node, once. Rejects with the node's own error, or with `unavailable` if it doesn't answer in time. */
  async call<Name extends keyof NodeCalls>(
    nodeId: string,
    name: Name,
    request: RequestOf<NodeCalls[Name]>,
    timeoutMs: number,
  ): Promise<ResponseOf<NodeCalls[Name]>> {
    const { requestType, responseType }: Method = NodeCallsDefinition.methods[name];
    const body = encode(requestType, request);
    if (body.length > limits.maxNatsPayloadBytes)
      throw new BatonError("too_large", "That is too much to ask a node at once.");
    const inbox = subjects.coordinatorInbox(nodeId, this.#coordinatorId);
    const reply = await this.#requests.send(subjects.nodeCall(nodeId, name), body, inbox, timeoutMs);
    if (!reply) throw new BatonError("unavailable", "The node did not answer.");
    return decodeRequest(responseType, reply, limits.maxTreeRequestParts) as never;
  }

  /** Takes a node's large reply, which came by HTTP, to the coordinator that awaits it. That may be another one. */
  async forwardReply({ replyTo, body }: ForwardedReply, nodeId: string): Promise<Empty> {
    if (
      !new RegExp(`^${subjects.coordinatorInbox(nodeId, "\\w{1,40}")}.\\d{1,16}$`.replaceAll(".", "\\.")).test(replyTo)
    )
      throw new BatonError("invalid", "That is no address for a reply of this node.");
    if (body.length > limits.maxNodeReplyBytes)
      throw new BatonError("too_large", `A node's reply holds at most ${limits.maxNodeReplyBytes >> 20} MiB.`);
    for (const data of replyMessages(body)) {
      if (!this.#requests.receive({ subject: replyTo, data })) this.#bus.publish(replyTo, data);
    }
    return {};
  }

  /** Sends notices in as few messages as fit. Any may be lost, and the node's next heartbeat makes up for it. */
  notify(nodeId: string, ...notices: Partial<NodeNotices>[]): void {
    // One that is too large becomes a request for a heartbeat, whose reply tells the node what to fetch.
    const parts = notices
      .map(encodeNotice)
      .map((part) => (part.length <= limits.maxNatsPayloadBytes ? part : encodeNotice({ reconcile: true })));
    publishPacked(this.#bus, subjects.notices(nodeId), parts);
  }

  /** Ends the wait for nodes' replies. */
  stop(): void {
    this.#requests.abandon();
  }

  async #answerOnBus({ subject, data, reply = "" }: Message): Promise<void> {
    const nodeId = senderOf(subject);
    // A requester chooses its reply subject, and could aim the reply at another node.
    if (!reply.startsWith(`${subjects.nodeInbox(nodeId)}.`)) return;
    try {
      const body = await this.answer(subject.slice(subject.lastIndexOf(".") + 1), nodeId, data);
      if (body.length > limits.maxNatsPayloadBytes) throw new BatonError("reply_too_large", "Ask by HTTP.");
      for (const message of replyMessages(body)) this.#bus.publish(reply, message);
    } catch (error) {
      const fault = toFault(error, this.#log);
      // A node takes the first answer to a heartbeat, and a quick failure would beat another coordinator's renewal.
      if (subject !== subjects.heartbeat(nodeId)) this.#bus.publish(reply, failureMessage(fault));
    }
  }
}
