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

/** Where the codec keeps the envelope's unknown fields. The body of an unknown type of event is one of them. */
interface Kept {
  unknownInEvent?: string[];
}

/** The `type` of an event that a later release added. It matches no case, so folds skip it, and it keeps its `seq`. */
const unrecognized = "unrecognized";

export function isUnrecognized(event: Event): boolean {
  return (event.type as string) === unrecognized && (event as Kept).unknownInEvent !== undefined;
}

/** A call that Baton makes itself. It belongs to no reply of the agent's. */
export function isBatonsCall({ setup, check, attempt }: Omit<BodyOf<"tool_use_start">, "type">): boolean {
  return Boolean(setup || check || attempt);
}

export function toWireEvent(event: Event): WireEvent {
  const { sessionId, seq, atMs, node, epoch, turn, unknownInEvent } = event as Event & Kept;
  const body = { $case: caseOfType(event.type), value: event } as WireBody;
  const wire = { sessionId, seq, atMs, node, epoch, turn, body };
  return unknownInEvent ? Object.assign(wire, { unknownInEvent }) : wire;
}

export function fromWireEvent({
  sessionId,
  seq,
  atMs,
  node,
  epoch,
  turn,
  body,
  unknownInEvent,
}: WireEvent & Kept): Event {
  const type = body ? typeOfCase(body.$case) : unrecognized;
  const event = { type, sessionId, seq, atMs, node, epoch, turn, ...body?.value } as Event;
  return unknownInEvent ? Object.assign(event, { unknownInEvent }) : event;
}

export function fromWireEvents(wire: readonly WireEvent[]): Event[] {
  return wire.map(fromWireEvent);
}

/** Encodings can be concatenated, and the result decodes to all their events. */
export function encodeEvents(events: readonly Event[]): Uint8Array {
  return encode(Events, { events: events.map(toWireEvent) });
}

export function decodeEvents(bytes: Uint8Array): Event[] {
  return fromWireEvents(Events.decode(bytes).events);
}

/** The documented JSON of an event: a live one has no `seq`. */
export function eventToJson(event: Event): object {
  return event.seq === 0 ? { ...event, seq: undefined } : event;
}

/** Reads what `eventToJson` wrote. A type that only a later release knows by name becomes a bare `unrecognized` event. */
export function eventFromJson(json: { type?: unknown }): Event {
  const { sessionId, seq, atMs, node, epoch, turn, unknownInEvent } = json as Partial<Envelope> & Kept;
  const envelope = { sessionId, seq, atMs, node, epoch, turn, unknownInEvent };
  return fromWireEvent(WireEvent.fromJSON({ ...envelope, [caseOfType(String(json.type))]: json }));
}

/** False for a bare `unrecognized` event, which can be shown as a gap but must never be stored. */
export function hasBody(event: Event): boolean {
  return (event.type as string) !== unrecognized || isUnrecognized(event);
}
