import { BinaryReader, BinaryWriter } from "@bufbuild/protobuf/wire";
import { Events, Event as WireEvent } from "../gen/baton/v1/events.ts";
import { encode } from "../wire/encode.ts";

type WireBody = NonNullable<WireEvent["body"]>;
type SnakeCase<S extends string> = S extends `${infer First}${infer Rest}`
  ? `${First extends Lowercase<First> ? First : `_${Lowercase<First>}`}${SnakeCase<Rest>}`
  : S;
type Flatten<B> = B extends WireBody ? { type: SnakeCase<B["$case"]> } & B["value"] : never;

/** An event without its envelope, such as `{ type: "done", reason: "completed" }`. */
export type EventBody = Flatten<WireBody>;
export type EventType = EventBody["type"];
/** `seq` is 0 on a live event. */
export type Envelope = Omit<WireEvent, "body">;
export type Event = Envelope & EventBody;
export type BodyOf<T extends EventType> = Extract<EventBody, { type: T }>;
export type EventOf<T extends EventType> = Envelope & BodyOf<T>;

function memoized(convert: (name: string) => string): (name: string) => string {
  const known: Record<string, string> = {};
  return (name) => (known[name] ??= convert(name));
}
const typeOfCase = memoized((name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));
const caseOfType = memoized((name) => name.replace(/_(.)/g, (_, letter: string) => letter.toUpperCase()));

export function toWireEvent(event: Event): WireEvent {
  const { sessionId, seq, atMs, node, epoch, turn } = event;
  return { sessionId, seq, atMs, node, epoch, turn, body: { $case: caseOfType(event.type), value: event } as WireBody };
}

/** Skips events of a type that this version doesn't know. */
export function fromWireEvents(wire: readonly WireEvent[]): Event[] {
  const events: Event[] = [];
  for (const { sessionId, seq, atMs, node, epoch, turn, body } of wire) {
    if (!body) continue;
    events.push({ type: typeOfCase(body.$case), sessionId, seq, atMs, node, epoch, turn, ...body.value } as Event);
  }
  return events;
}

/** Encodings can be concatenated, and the result decodes to all their events. */
export function encodeEvents(events: readonly Event[]): Uint8Array {
  if (!events.some(isOpaque)) return encode(Events, { events: events.map(toWireEvent) });
  const writer = new BinaryWriter();
  for (const event of events) writer.raw(isOpaque(event) ? event.encoded : encodeEvents([event]));
  return writer.finish();
}

/** A record of a type that a later version added. Its `type` matches no case, so code that reads records skips it. */
type OpaqueRecord = Event & { encoded: Uint8Array };

const isOpaque = (event: Event): event is OpaqueRecord => (event.type as string) === "opaque";

/** `decodeEvents` for those who pass a log on: an unknown record keeps its `seq`, and is encoded again as it came. */
export function decodeLog(bytes: Uint8Array): Event[] {
  const { events } = Events.decode(bytes);
  if (events.every(({ body }) => body)) return fromWireEvents(events);
  const reader = new BinaryReader(bytes);
  return events.map((wire) => {
    // `Events` has one repeated field, so each tag begins the next record.
    const start = reader.pos;
    reader.skip(reader.tag()[1]);
    const { body: _, ...envelope } = wire;
    return (
      fromWireEvents([wire])[0] ?? ({ ...envelope, type: "opaque", encoded: bytes.slice(start, reader.pos) } as never)
    );
  });
}

export function decodeEvents(bytes: Uint8Array): Event[] {
  return fromWireEvents(Events.decode(bytes).events);
}

/** The documented JSON of an event: a live one has no `seq`. */
export function eventToJson(event: Event): object {
  return event.seq === 0 ? { ...event, seq: undefined } : event;
}

/** Reads what `eventToJson` wrote. Throws if it is not an event. */
export function eventFromJson(json: { type?: unknown }): Event {
  const { sessionId, seq, atMs, node, epoch, turn } = json as Partial<Envelope>;
  const wire = WireEvent.fromJSON({ sessionId, seq, atMs, node, epoch, turn, [caseOfType(String(json.type))]: json });
  const [event] = fromWireEvents([wire]);
  if (!event) throw new TypeError(`Unknown event type ${JSON.stringify(json.type)}`);
  return event;
}
