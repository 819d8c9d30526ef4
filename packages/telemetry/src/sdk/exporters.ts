// Each exporter reads its own OTEL_* variables.
import { OTLPMetricExporter as GrpcMetrics } from "@opentelemetry/exporter-metrics-otlp-grpc";
import { OTLPMetricExporter as JsonMetrics } from "@opentelemetry/exporter-metrics-otlp-http";
import { OTLPMetricExporter as ProtobufMetrics } from "@opentelemetry/exporter-metrics-otlp-proto";
import { OTLPTraceExporter as GrpcSpans } from "@opentelemetry/exporter-trace-otlp-grpc";
import { OTLPTraceExporter as JsonSpans } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufSpans } from "@opentelemetry/exporter-trace-otlp-proto";

export const spanExporters = { grpc: GrpcSpans, "http/json": JsonSpans, "http/protobuf": ProtobufSpans };
export const metricExporters = { grpc: GrpcMetrics, "http/json": JsonMetrics, "http/protobuf": ProtobufMetrics };
