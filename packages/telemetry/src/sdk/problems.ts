import { messageOf } from "@baton/protocol";
import { DiagLogLevel, diag } from "@opentelemetry/api";
import { setGlobalErrorHandler } from "@opentelemetry/core";
import { LRUCache } from "lru-cache";

const warnEveryMs = 60_000;

/** Passes on what the SDK finds wrong, each kind once a minute. Returns the handler of failures to send. */
export function reportProblems(warn: (message: string) => void): (error: unknown) => void {
  const recent = new LRUCache<string, true>({ max: 100, ttl: warnEveryMs });
  const warnSeldom = (kind: string, message: string): void => {
    if (recent.has(kind)) return;
    recent.set(kind, true);
    warn(message);
  };
  const onError = (error: unknown): void => {
    const step = "Check the collector, and OTEL_EXPORTER_OTLP_ENDPOINT.";
    warnSeldom("send", `Telemetry could not be sent: ${messageOf(error)}. ${step}`);
  };
  setGlobalErrorHandler(onError);

  // The SDK reports ignored variables, a full queue and rejected spans only through this logger.
  const note = (first: unknown, ...rest: unknown[]): void =>
    warnSeldom(messageOf(first).replace(/\d+/g, ""), `OpenTelemetry: ${[first, ...rest].map(messageOf).join(" ")}`);
  const logger = { error: note, warn: note, info: note, debug: note, verbose: note };
  diag.setLogger(logger, { logLevel: DiagLogLevel.WARN, suppressOverrideMessage: true });
  return onError;
}
