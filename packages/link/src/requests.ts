import {
  BatonError,
  encode,
  errorFromWire,
  LinkReply,
  limits,
  type Method,
  type RequestOf,
  type ResponseOf,
} from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import type { Bus, Message } from "./bus.ts";

/** One function for each method of a service. */
export type Handlers<Methods extends Record<string, Method>, Extra extends unknown[] = []> = {
  [Name in keyof Methods]: (request: RequestOf<Methods[Name]>, ...extra: Extra) => Promise<ResponseOf<Methods[Name]>>;
};

interface Awaited {
  timer: Timer;
  parts: Uint8Array[];
  resolve(body: Uint8Array | undefined): void;
  reject(error: BatonError): void;
}

/** The messages that carry a reply: one, unless it is too large for that. */
export function replyMessages(body: Uint8Array): Uint8Array[] {
  const size = limits.maxNatsPayloadBytes;
  const parts = Math.max(Math.ceil(body.length / size), 1);
  return Array.from({ length: parts }, (_, index) =>
    encode(LinkReply, { body: body.subarray(index * size, (index + 1) * size), parts, error: undefined }),
  );
}

export function failureMessage({ code, message }: BatonError): Uint8Array {
  return encode(LinkReply, { body: new Uint8Array(), parts: 1, error: { code, message } });
}

/**
 * The table of awaited replies, on either end of the link. The NATS client's own `request` is not used, because it builds
 * an error, with its stack, after every good reply.
 */
export class Requests {
  readonly #bus: Bus;
  readonly #clock: Clock;
  readonly #awaited = new Map<string, Awaited>();
  #sent = 0;

  /** `inboxes` is a subject, perhaps with wildcards, that covers every inbox later given to `send`. */
  constructor(bus: Bus, clock: Clock, inboxes: string) {
    this.#bus = bus;
    this.#clock = clock;
    bus.subscribe(`${inboxes}.*`, (message) => this.receive(message));
  }

  /** The first reply, or undefined if nobody listens or answers in time. Rejects with the error that the other end sent. */
  send(subject: string, body: Uint8Array, inbox: string, timeoutMs: number): Promise<Uint8Array | undefined> {
    return new Promise((resolve, reject) => {
      const replyTo = `${inbox}.${++this.#sent}`;
      this.#bus.publish(subject, body, replyTo);
      const timer = this.#clock.after(timeoutMs, () => this.#take(replyTo)?.resolve(undefined));
      this.#awaited.set(replyTo, { timer, parts: [], resolve, reject });
    });
  }

  /** Returns whether the message was awaited here. */
  receive({ subject, data, noResponders }: Message): boolean {
    const awaited = this.#awaited.get(subject);
    if (!awaited) return false;
    if (noResponders) {
      this.#take(subject)?.resolve(undefined);
      return true;
    }
    const { body, parts, error } = LinkReply.decode(data);
    if (error) this.#take(subject)?.reject(errorFromWire(error.code, error.message));
    else if (parts > Math.ceil(limits.maxNodeReplyBytes / limits.maxNatsPayloadBytes))
      this.#take(subject)?.reject(new BatonError("too_large", "The reply is too large."));
    // A reply that lacks a part is never complete, and so times out.
    else if (awaited.parts.push(body) >= parts)
      this.#take(subject)?.resolve(parts > 1 ? Buffer.concat(awaited.parts) : body);
    return true;
  }

  /** Ends every wait, as its timeout would. */
  abandon(): void {
    for (const replyTo of this.#awaited.keys()) this.#take(replyTo)?.resolve(undefined);
  }

  #take(replyTo: string): Awaited | undefined {
    const awaited = this.#awaited.get(replyTo);
    awaited?.timer.cancel();
    this.#awaited.delete(replyTo);
    return awaited;
  }
}
