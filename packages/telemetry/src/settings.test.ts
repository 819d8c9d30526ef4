import { expect, test } from "vitest";
import { readSettings } from "./settings.ts";

const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: "http://127.0.0.1:4318" };
const off = { traces: undefined, metrics: undefined, prometheus: false, capturesContent: false, problems: [] };
const problem = (text: string) => ({ problems: [expect.stringContaining(text)] });

test.each([
  [{}, {}],
  [{ OTEL_SERVICE_NAME: "x", OTEL_EXPORTER_OTLP_ENDPOINT: " " }, {}],
  [endpoint, { traces: "http/protobuf", metrics: "http/protobuf" }],
  [{ ...endpoint, OTEL_SDK_DISABLED: "TRUE" }, {}],
  [{ ...endpoint, OTEL_METRICS_EXPORTER: "none", OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" }, { traces: "http/json" }],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: "http://127.0.0.1:4318/v1/traces" }, { traces: "http/protobuf" }],
  [{ OTEL_METRICS_EXPORTER: "prometheus, otlp" }, { metrics: "http/protobuf", prometheus: true }],
  [{ OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "SPAN_ONLY" }, { capturesContent: true }],
  [{ OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "false" }, {}],
  [
    { OTEL_EXPORTER_OTLP_ENDPOINT: "collector:4317", OTEL_EXPORTER_OTLP_PROTOCOL: "grpc" },
    { traces: "grpc", metrics: "grpc" },
  ],
  [{ ...endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: "thrift" }, problem("OTEL_EXPORTER_OTLP_PROTOCOL must be")],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: "collector:4318" }, problem("OTEL_EXPORTER_OTLP_ENDPOINT must be a URL")],
  [{ OTEL_TRACES_EXPORTER: "zipkin" }, problem('"zipkin", which is ignored')],
])("%o", (env, expected) => {
  expect(readSettings(env)).toEqual({ ...off, ...expected });
});
