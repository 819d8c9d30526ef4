import {
  type BodyOf,
  type Envelope,
  encode,
  GrowingText,
  LiveBatch,
  limits,
  packBySize,
  subjects,
  toWireEvent,
} from "@baton/protocol";
import type { Link } from "./link.ts";

export type LiveBody = BodyOf<"text_delta" | "thinking" | "tool_output" | "progress">;

interface Item {
  afterSeq: number;
  body: LiveBody;
}

/** Smooth enough to read, and one message carries many sessions' chunks. */
const batchMs = 50;
/** A message takes streams that are not yet due, up to this many in all, since it costs more than they do. */
const streamsPerMessage = 100;
/** UTF-8 takes at most three bytes for each. */
const maxItemChars = Math.floor(limits.maxNatsPayloadBytes / 4);

/** One session's live events that are not yet published. */
export class LiveStream {
  readonly #publisher: LivePublisher;
  readonly envelope: () => Envelope;
  unsent: Item[] = [];
  #reply?: { afterSeq: number; text_delta: GrowingText; thinking: GrowingText };

  constructor(publisher: LivePublisher, envelope: () => Envelope) {
    this.#publisher = publisher;
    this.envelope = envelope;
  }

  add(afterSeq: number, body: LiveBody): void {
    const isDelta = body.type === "text_delta" || body.type === "thinking";
    const opensReply = isDelta && this.#reply?.afterSeq !== afterSeq;
    if (opensReply) this.#reply = { afterSeq, text_delta: new GrowingText(), thinking: new GrowingText() };
    if (isDelta) this.#reply?.[body.type].add(body.text);

    const last = this.unsent.at(-1);
    if (last?.afterSeq !== afterSeq || last.body.type !== body.type) this.unsent.push({ afterSeq, body });
    else if (last.body.type === "progress" || body.type === "progress") last.body = body;
    else last.body.text += body.text;
    this.#publisher.schedule(this, opensReply);
  }

  /** The reply has been logged, or retracted. Its record says all that the parts still unsent would. */
  endReply(): void {
    this.#reply = undefined;
    if (this.unsent.length > 0)
      this.unsent = this.unsent.filter(({ body }) => body.type !== "text_delta" && body.type !== "thinking");
  }

  /** For a watcher that has come in the middle. */
  resendReply(): void {
    if (!this.#reply) return;
    const { afterSeq } = this.#reply;
    for (const type of ["thinking", "text_delta"] as const) {
      const { text } = this.#reply[type];
      if (text) this.unsent.unshift({ afterSeq, body: { type, text, offset: 0 } });
    }
    this.#publisher.schedule(this, true);
  }
}

function* inParts(body: LiveBody): Generator<LiveBody> {
  if (body.type === "progress" || body.text.length <= maxItemChars) {
    yield body;
    return;
  }
  for (let start = 0; start < body.text.length; start += maxItemChars) {
    const text = body.text.slice(start, start + maxItemChars);
    yield body.type === "tool_output" ? { ...body, text } : { ...body, text, offset: body.offset + start };
  }
}

/** Publishes live events: the first part of a reply at once, and the rest batched by time and across sessions. */
export class LivePublisher {
  readonly #link: Link;
  readonly #urgent = new Set<LiveStream>();
  /** When each stream is due, soonest first. One time for all would reach the watchers as a burst, and queue there. */
  readonly #dueAtMs = new Map<LiveStream, number>();
  #timer?: NodeJS.Timeout;

  constructor(link: Link) {
    this.#link = link;
  }

  schedule(stream: LiveStream, urgent: boolean): void {
    if (urgent) {
      this.#urgent.add(stream);
      this.#link.departures.ask(this.#publishUrgent);
    } else if (!this.#dueAtMs.has(stream)) {
      this.#dueAtMs.set(stream, performance.now() + batchMs);
      this.#timer ??= setTimeout(this.#publishDue, batchMs);
    }
  }

  readonly #publishUrgent = (): void => {
    this.#publish(this.#urgent);
    this.#urgent.clear();
  };

  readonly #publishDue = (): void => {
    const nowMs = performance.now();
    const due: LiveStream[] = [];
    this.#timer = undefined;
    for (const [stream, atMs] of this.#dueAtMs) {
      if (atMs > nowMs && due.length >= streamsPerMessage) {
        this.#timer = setTimeout(this.#publishDue, Math.round(atMs - nowMs));
        break;
      }
      due.push(stream);
      this.#dueAtMs.delete(stream);
    }
    this.#publish(due);
  };

  #publish(streams: Iterable<LiveStream>): void {
    const parts: Uint8Array[] = [];
    for (const stream of streams) {
      for (const { afterSeq, body } of stream.unsent.splice(0)) {
        for (const part of inParts(body)) {
          const event = toWireEvent({ ...stream.envelope(), ...part });
          parts.push(encode(LiveBatch, { items: [{ afterSeq, event }] }));
        }
      }
    }
    for (const batch of packBySize(parts, ({ length }) => length, limits.maxNatsPayloadBytes)) {
      this.#link.publish(subjects.live(this.#link.nodeId), Buffer.concat(batch));
    }
  }
}
