import {
  type BatonError,
  type Event,
  type Events,
  fromWireEvents,
  hasCode,
  OutputCursor,
  ReplyCursor,
} from "@baton/protocol";
import { backoff } from "./backoff.ts";
import type { CallOptions, Transport } from "./transport.ts";

export interface FollowOptions extends CallOptions {
  /** Called with the error when the connection is lost, and with none when it is back. */
  onConnection?(error?: BatonError): void;
}

/** Reads a stream of events across lost connections, so that no record and no part of a reply or an output comes twice. */
export async function* follow(
  transport: Transport,
  open: (after: number) => AsyncIterable<Events>,
  after: number,
  { signal, onConnection }: FollowOptions,
): AsyncGenerator<Event> {
  const reply = new ReplyCursor();
  const output = new OutputCursor();
  let cursor = after;
  let failures = 0;
  for (;;) {
    try {
      for await (const page of open(cursor)) {
        if (failures > 0) onConnection?.();
        failures = 0;
        for (const event of fromWireEvents(page.events)) {
          if (event.type === "text_delta" || event.type === "thinking" || event.type === "tool_output") {
            const fresh = event.type === "tool_output" ? output.take(event) : reply.take(event);
            if (fresh && fresh !== "gap") yield fresh;
            continue;
          }
          if (event.seq > 0) {
            // A reply that ended while the connection was down is completed from its record.
            if (reply.started) yield* reply.end(event);
            output.note(event);
            cursor = event.seq;
          }
          yield event;
        }
      }
      return;
    } catch (error) {
      if (!hasCode(error, "unavailable") || !transport.hasConnected) throw error;
      if (failures === 0) onConnection?.(error);
      await backoff(failures++, signal);
    }
  }
}
