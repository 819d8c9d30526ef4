import type { ServerResponse } from "node:http";
import { BatonError } from "@baton/protocol";
import type { Monitor } from "../monitoring/monitor.ts";

function sendText(response: ServerResponse, status: number, text: string, format = ""): void {
  response.writeHead(status, { "content-type": `text/plain; ${format}charset=utf-8`, "cache-control": "no-store" });
  response.end(text);
}

/** Asks nothing of Postgres or NATS: restarting a coordinator would not bring them back. */
export function sendLiveness(response: ServerResponse): void {
  sendText(response, 200, "ok\n");
}

export async function sendReadiness(response: ServerResponse, monitor: Monitor): Promise<void> {
  const { database, nats } = await monitor.reach();
  if (database && nats) sendText(response, 200, "ok\n");
  else sendText(response, 503, "not ready\n");
}

export async function sendMetrics(response: ServerResponse, { telemetry }: Monitor): Promise<void> {
  if (!telemetry?.metrics) {
    throw new BatonError("not_found", "Metrics are off. Start the coordinator with OTEL_METRICS_EXPORTER=prometheus.");
  }
  sendText(response, 200, await telemetry.metrics.scrape(), "version=0.0.4; ");
}
