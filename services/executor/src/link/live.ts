import { type BodyOf, type Envelope, encode, GrowingText, LiveBatch, limits, toWireEvent } from "@baton/protocol";

export type LiveBody = BodyOf<"text_delta" | "thinking" | "tool_output" | "progress">;

interface Item {
  afterSeq: number;
  body: LiveBody;
}

/** UTF-8 takes at most three bytes for each. */
const maxItemChars = Math.floor(limits.maxNatsPayloadBytes / 4);

const callOf = (body: LiveBody): string => ("callId" in body ? body.callId : "");

/** One session's live events that are not yet published. */
export class LiveStream {
  readonly #envelope: () => Envelope;
  readonly #schedule: (urgent: boolean) => void;
  #unsent: Item[] = [];
  /** By running call. Its producer bounds it. */
  readonly #outputs = new Map<string, GrowingText>();
  #reply?: { afterSeq: number; text_delta: GrowingText; thinking: GrowingText };

  /** `schedule` is called whenever there is something to `take`. */
  constructor(envelope: () => Envelope, schedule: (urgent: boolean) => void) {
    this.#envelope = envelope;
    this.#schedule = schedule;
  }

  add(afterSeq: number, given: LiveBody): void {
    const body = given.type === "tool_output" ? this.#keepOutput(given) : given;
    const isDelta = body.type === "text_delta" || body.type === "thinking";
    const opensReply = isDelta && this.#reply?.afterSeq !== afterSeq;
    if (opensReply) this.#reply = { afterSeq, text_delta: new GrowingText(), thinking: new GrowingText() };
    if (isDelta) this.#reply?.[body.type].add(body.text);

    const last = this.#unsent.at(-1);
    if (last?.afterSeq !== afterSeq || last.body.type !== body.type || callOf(last.body) !== callOf(body))
      this.#unsent.push({ afterSeq, body });
    else if (last.body.type === "progress" || body.type === "progress") last.body = body;
    else last.body.text += body.text;
    this.#schedule(opensReply);
  }

  /** The reply has been logged, or retracted. Its record says all that the parts still unsent would. */
  endReply(): void {
    this.#reply = undefined;
    if (this.#unsent.length > 0)
      this.#unsent = this.#unsent.filter(({ body }) => body.type !== "text_delta" && body.type !== "thinking");
  }

  endCall(callId: string): void {
    this.#outputs.delete(callId);
  }

  /** Sends the reply and the running calls' output so far again, for a watcher that has joined in the middle. */
  resend(head: number): void {
    for (const [callId, { text }] of this.#outputs)
      this.#unsent.push({ afterSeq: head, body: { type: "tool_output", callId, text, offset: 0 } });
    for (const type of ["thinking", "text_delta"] as const) {
      const text = this.#reply?.[type].text;
      if (this.#reply && text)
        this.#unsent.unshift({ afterSeq: this.#reply.afterSeq, body: { type, text, offset: 0 } });
    }
    if (this.#unsent.length > 0) this.#schedule(true);
  }

  /** Removes what is unsent, and gives it as encodings of `LiveBatch`. */
  *take(): Generator<Uint8Array> {
    for (const { afterSeq, body } of this.#unsent.splice(0)) {
      for (const part of inParts(body)) {
        yield encode(LiveBatch, { items: [{ afterSeq, event: toWireEvent({ ...this.#envelope(), ...part }) }] });
      }
    }
  }

  #keepOutput(body: BodyOf<"tool_output">): LiveBody {
    const soFar = this.#outputs.get(body.callId) ?? new GrowingText();
    this.#outputs.set(body.callId, soFar);
    const offset = soFar.length;
    soFar.add(body.text);
    return { ...body, offset };
  }
}

function* inParts(body: LiveBody): Generator<LiveBody> {
  if (body.type === "progress" || body.text.length <= maxItemChars) {
    yield body;
    return;
  }
  for (let start = 0; start < body.text.length; start += maxItemChars) {
    const text = body.text.slice(start, start + maxItemChars);
    yield { ...body, text, offset: (body.offset ?? 0) + start };
  }
}
