import type { EventBody, Mask, MaskStream } from "@baton/protocol";
import type { LiveBody } from "../link/live.ts";

/** Fields that hold ids and enum values. A value that happens to match one must not change it. */
const identifiers =
  /^(type|kind|status|code|reason|subject|decision|finishReason|opaque|agent|model|name|file|images|\w*Ids?)$/;

function maskValue(mask: Mask, value: unknown, isFreeForm: boolean): unknown {
  if (typeof value === "string") return mask.apply(value);
  if (Array.isArray(value)) return value.map((item) => maskValue(mask, item, isFreeForm));
  if (typeof value !== "object" || value === null || value instanceof Uint8Array) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, field]) => [
      key,
      !isFreeForm && identifiers.test(key) ? field : maskValue(mask, field, isFreeForm || key === "input"),
    ]),
  );
}

/** Masks all that a holder writes about its session, whichever tool or agent it came from. */
export class EventMask {
  readonly #mask: Mask;
  /** By a live event's type or call, with how much has been passed on. */
  readonly #streams = new Map<string, { stream: MaskStream; offset: number }>();

  constructor(mask: Mask) {
    this.#mask = mask;
  }

  records(bodies: EventBody[]): EventBody[] {
    if (this.#mask.isEmpty) return bodies;
    return bodies.map((body) => {
      if (body.type === "tool_result") this.#streams.delete(body.callId);
      // These are acted on as they are logged. The model was never shown a value, so a match is the user's words or chance.
      const isRunFromLog = body.type === "user_message" || (body.type === "tool_use_start" && !body.agent);
      return isRunFromLog ? body : (maskValue(this.#mask, body, false) as EventBody);
    });
  }

  /** Undefined if all of it is held back. The record that follows gives whatever is never passed on. */
  live(body: LiveBody): LiveBody | undefined {
    if (this.#mask.isEmpty || !("text" in body)) return body;
    const key = "callId" in body ? body.callId : body.type;
    const isFirst = "offset" in body && body.offset === 0;
    const state = (isFirst ? undefined : this.#streams.get(key)) ?? { stream: this.#mask.stream(), offset: 0 };
    const text = state.stream.write(body.text);
    this.#streams.set(key, { ...state, offset: state.offset + text.length });
    return text ? { ...body, text, ...("offset" in body && { offset: state.offset }) } : undefined;
  }
}
