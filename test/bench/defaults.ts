import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { startBaton, type Variant } from "./baton.ts";
import type { Effort } from "./compare.ts";
import type { Figure } from "./measure.ts";
import type { BenchModel, Plan } from "./model.ts";
import { drive, latency, throughput } from "./workloads.ts";

/** What each default or option costs, one at a time, against the headline set-up. */
export async function benchDefaults(model: BenchModel, { forMs }: Effort): Promise<Figure[]> {
  const collector = createServer((request, response) => request.resume().on("end", () => response.end()));
  await once(collector.listen(0, "127.0.0.1"), "listening");
  const tracing = { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(collector.address() as AddressInfo).port}` };
  const cases: [string, Variant, Partial<Plan>?][] = [
    ["headline set-up", {}],
    ["node linked through the coordinator's port", { bridged: true }],
    ["scratch workspaces, with checkpoints", { scratch: true }],
    ["model through the relay", { relay: true }],
    ["bash in place of write_file", {}, { tool: "bash" }],
    ["embedded database", { embedded: true }],
    ["snapshots", { snapshots: true }],
    ["tracing on", { env: tracing }],
  ];
  const figures: Figure[] = [];
  for (const [name, variant, plan] of cases) {
    const baton = await startBaton(model, variant);
    try {
      await drive(baton, 64, 2 * forMs, plan);
      figures.push({ name, value: await throughput(baton, forMs, plan), unit: "rounds/s" });
      figures.push({ name, value: await latency(baton, forMs, plan), unit: "ms/round" });
    } finally {
      await baton.stop();
    }
  }
  collector.close().closeAllConnections();
  return figures;
}
