import { version } from "@baton/protocol";
import type { Meter } from "@opentelemetry/api";
import { getNumberFromEnv } from "@opentelemetry/core";
import { PrometheusExporter, PrometheusSerializer } from "@opentelemetry/exporter-prometheus";
import { MeterProvider, type MetricData, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import type { Service } from "../service.ts";
import type { Protocol } from "../settings.ts";
import { resourceOf } from "./common.ts";
import { metricExporters } from "./exporters.ts";

/** Within Prometheus's own default of 10 s, so that a slow database costs a scrape only its gauges. */
const collectMs = 5000;
const unitSuffixes: Record<string, string> = { s: "_seconds", By: "_bytes" };

function pushing(protocol: Protocol): PeriodicExportingMetricReader {
  const positive = (name: string, fallback: number): number => Math.max(getNumberFromEnv(name) ?? 0, 0) || fallback;
  const exportIntervalMillis = positive("OTEL_METRIC_EXPORT_INTERVAL", 60_000);
  return new PeriodicExportingMetricReader({
    exporter: new metricExporters[protocol](),
    exportIntervalMillis,
    exportTimeoutMillis: Math.min(positive("OTEL_METRIC_EXPORT_TIMEOUT", 30_000), exportIntervalMillis),
  });
}

function observeProcess(meter: Meter): void {
  meter
    .createObservableCounter("process.cpu.time", { unit: "s", description: "CPU time of this process" })
    .addCallback((result) => {
      for (const [mode, micros] of Object.entries(process.cpuUsage()))
        result.observe(micros / 1e6, { "cpu.mode": mode });
    });
  meter
    .createObservableUpDownCounter("process.memory.usage", { unit: "By", description: "Its resident memory" })
    .addCallback((result) => result.observe(process.memoryUsage.rss()));
}

/** The serializer leaves units out of names, where a collector adds them. One dashboard must fit both. */
function withUnit(metric: MetricData): MetricData {
  const { descriptor } = metric;
  return { ...metric, descriptor: { ...descriptor, name: descriptor.name + (unitSuffixes[descriptor.unit] ?? "") } };
}

/** This process's metrics, to be pushed by OTLP or scraped. */
export class Metrics {
  readonly meter: Meter;
  readonly #provider: MeterProvider;
  /** The exporter's own HTTP server is off, since it has no authentication. */
  readonly #scraped = new PrometheusExporter({ preventServerStart: true });

  constructor(service: Service, protocol: Protocol | undefined) {
    const readers = protocol ? [this.#scraped, pushing(protocol)] : [this.#scraped];
    this.#provider = new MeterProvider({ resource: resourceOf(service), readers });
    this.meter = this.#provider.getMeter("baton", version);
    observeProcess(this.meter);
  }

  /** In Prometheus's text format. */
  async scrape(): Promise<string> {
    const { resource, scopeMetrics } = (await this.#scraped.collect({ timeoutMillis: collectMs })).resourceMetrics;
    const renamed = scopeMetrics.map(({ scope, metrics }) => ({ scope, metrics: metrics.map(withUnit) }));
    const withoutScopeInfo = true;
    const serializer = new PrometheusSerializer("", false, undefined, false, withoutScopeInfo);
    return serializer.serialize({ resource, scopeMetrics: renamed });
  }

  stop(): Promise<void> {
    return this.#provider.shutdown();
  }
}
