import { createHash } from "node:crypto";
import type { SpanContext } from "@opentelemetry/api";

/** Reads a W3C `traceparent`. Undefined if it is not one. */
export function parseTraceparent(header = ""): SpanContext | undefined {
  const [, traceId, spanId, flags] =
    /^00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})$/.exec(header) ?? [];
  return traceId && spanId ? { traceId, spanId, traceFlags: Number(`0x${flags}`), isRemote: true } : undefined;
}

/** The client's trace, or else one derived from the prompt's id, so that every coordinator gets the same trace id. */
export function traceIdOf({ traceparent, itemId }: { traceparent: string; itemId: string }): string {
  return parseTraceparent(traceparent)?.traceId ?? createHash("sha256").update(itemId).digest("hex").slice(0, 32);
}
