import type { Event, EventOf } from "./events.ts";

type OutputEvent = EventOf<"tool_output">;

/** Tracks how much of each running call's output a reader has had, so that each part reaches it once and in order. */
export class OutputCursor {
  readonly #had = new Map<string, number>();

  /** The part of `event` that is new, or "gap" if an earlier part is missing. An older sender gives no offsets. */
  take(event: OutputEvent): OutputEvent | "gap" | undefined {
    if (event.offset === undefined) return event;
    const had = this.#had.get(event.callId) ?? 0;
    if (event.offset > had) return "gap";
    const text = event.text.slice(had - event.offset);
    if (!text) return undefined;
    this.#had.set(event.callId, had + text.length);
    return { ...event, text, offset: had };
  }

  /** Forgets a call once its result is logged. */
  note(record: Event): void {
    if (record.type === "tool_result") this.#had.delete(record.callId);
  }
}
