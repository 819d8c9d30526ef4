// Every id of a turn's trace is derived, so that any coordinator and any node arrives at the same one.
import { createHash } from "node:crypto";
import type { UserMessage } from "@baton/protocol";
import type { SpanContext } from "@opentelemetry/api";

/** The trace contexts of a turn's caller and of the turn itself, as its prompt holds them. */
export type TurnContext = Pick<UserMessage, "traceparent" | "turnSpan">;

/** Reads a W3C `traceparent`. Undefined if it is not one. */
export function parseTraceparent(header = ""): SpanContext | undefined {
  const [, traceId, spanId, flags] =
    /^00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})$/.exec(header) ?? [];
  return traceId && spanId ? { traceId, spanId, traceFlags: Number(`0x${flags}`), isRemote: true } : undefined;
}

export function formatTraceparent({ traceId, spanId, traceFlags }: SpanContext): string {
  return `00-${traceId}-${spanId}-${traceFlags.toString(16).padStart(2, "0")}`;
}

export function isSampled(traceparent: string | undefined): boolean {
  return ((parseTraceparent(traceparent)?.traceFlags ?? 0) & 1) === 1;
}

export function deriveId(text: string, length: 16 | 32): string {
  return createHash("sha256").update(text).digest("hex").slice(0, length);
}

/** `key` is unique within the turn. That of a call's span is the call's id. */
export function childSpanId(turn: SpanContext, key: string): string {
  return deriveId(`${turn.spanId} ${key}`, 16);
}

/** The parent for work that the turn starts: the turn's own span, or its caller's if Baton sends none. Or empty. */
export function traceparentOfTurn({ traceparent, turnSpan }: TurnContext): string {
  return turnSpan ?? traceparent;
}

/** The parent for work that a call starts. */
export function traceparentOfCall({ traceparent, turnSpan }: TurnContext, callId: string): string {
  const turn = parseTraceparent(turnSpan);
  return turn ? formatTraceparent({ ...turn, spanId: childSpanId(turn, callId) }) : traceparent;
}
