// Nothing that is exported here imports the OpenTelemetry SDK. `startTelemetry` loads it, if it is asked for.
export { ClusterMetrics, type ClusterStats } from "./cluster-metrics.ts";
export { startTelemetry, type Telemetry } from "./telemetry.ts";
export { isSampled, parseTraceparent, type TurnContext, traceparentOfCall, traceparentOfTurn } from "./traceparent.ts";
export { type TracedTurn, type TurnSpan, TurnSpans } from "./turn-spans.ts";
