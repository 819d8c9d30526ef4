import type { Event, EventOf } from "./events.ts";

export type DeltaEvent = EventOf<"text_delta" | "thinking">;

/** Tracks how much of the reply being written a reader has had, so that each part reaches it once and in order. */
export class ReplyCursor {
  #had = { text_delta: 0, thinking: 0 };

  get started(): boolean {
    return this.#had.text_delta + this.#had.thinking > 0;
  }

  /** The part of `delta` that is new, or "gap" if an earlier part is missing. */
  take(delta: DeltaEvent): DeltaEvent | "gap" | undefined {
    const had = this.#had[delta.type];
    if (delta.offset > had) return "gap";
    const text = delta.text.slice(had - delta.offset);
    if (!text) return undefined;
    this.#had[delta.type] += text.length;
    return { ...delta, text, offset: had };
  }

  /** Any record ends the reply. Returns what an `assistant_message` holds beyond the parts already had. */
  end(record: Event): DeltaEvent[] {
    const rest: DeltaEvent[] = [];
    if (record.type === "assistant_message") {
      const { sessionId, atMs, node, epoch, turn } = record;
      for (const type of ["thinking", "text_delta"] as const) {
        const offset = this.#had[type];
        const text = (type === "thinking" ? record.thinking : record.text).slice(offset);
        if (text) rest.push({ type, sessionId, seq: 0, atMs, node, epoch, turn, text, offset });
      }
    }
    this.#had.text_delta = 0;
    this.#had.thinking = 0;
    return rest;
  }
}
