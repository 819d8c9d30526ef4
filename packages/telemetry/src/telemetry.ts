import { limits } from "@baton/protocol";
import pTimeout from "p-timeout";
import type { Metrics } from "./sdk/metrics.ts";
import type { Traces } from "./sdk/traces.ts";
import type { Service } from "./service.ts";
import { readSettings } from "./settings.ts";

export interface Telemetry {
  traces?: Traces;
  metrics?: Metrics;
  /** Waits for `pending`, the last spans, and sends the last metrics. It resolves within `limits.telemetryFlushMs` whatever the collector does. */
  stop(pending?: Promise<unknown>): Promise<void>;
}

/** Undefined, with nothing loaded, unless the `OTEL_*` variables ask for a signal that this role sends. */
export async function startTelemetry(
  service: Service,
  warn: (message: string) => void,
): Promise<Telemetry | undefined> {
  const settings = readSettings(process.env);
  for (const problem of settings.problems) warn(problem);
  // An executor's spans are made from its records by a coordinator, and a command ends too soon to be measured.
  const protocol = service.role === "executor" ? undefined : settings.traces;
  const measures =
    service.role !== "cli" && (settings.metrics || (settings.prometheus && service.role === "coordinator"));
  if (!protocol && !measures) return undefined;

  const onError = (await import("./sdk/problems.ts")).reportProblems(warn);
  const traces =
    protocol && new (await import("./sdk/traces.ts")).Traces(service, protocol, settings.capturesContent, onError);
  const metrics = measures ? new (await import("./sdk/metrics.ts")).Metrics(service, settings.metrics) : undefined;
  return {
    traces,
    metrics,
    async stop(pending = Promise.resolve()): Promise<void> {
      const flushed = Promise.all([pending.then(() => traces?.stop()), metrics?.stop()]);
      const milliseconds = limits.telemetryFlushMs;
      await pTimeout(flushed, { milliseconds, message: `nothing took it within ${milliseconds} ms` }).catch(onError);
    },
  };
}
