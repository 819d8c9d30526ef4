import { randomBytes } from "node:crypto";
import { startBaton } from "../baton.ts";
import { elapsedMs, type Figure } from "../measure.ts";
import type { BenchModel } from "../model.ts";
import { drive } from "../workloads.ts";
import { clusterSteps } from "./cluster.ts";
import { sessionSteps } from "./session.ts";
import type { Size } from "./ways.ts";

const sizes: Size[] = [
  { name: "small", rounds: 1, files: 3, attachmentBytes: 1000, stored: 1 },
  { name: "large", rounds: 1500, files: 8000, attachmentBytes: 30_000_000, stored: 450 },
];
const databases = {
  embedded: { embedded: true },
  Postgres: { env: { BATON_SECRET_KEY: randomBytes(32).toString("hex") } },
};

/** Each feature once through each interface, on a small input and a large one. The chat and the web have their own suites. */
export async function benchInterfaces(model: BenchModel, only: RegExp): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [database, variant] of Object.entries(databases)) {
    for (const size of sizes) {
      const title = `${database}, ${size.name}`;
      if (!only.test(title)) continue;
      const baton = await startBaton(model, { ...variant, bridged: true });
      try {
        await drive(baton, 4, 1000);
        for (const [name, step] of Object.entries({ ...sessionSteps(baton, size), ...clusterSteps(baton, size) })) {
          const value = await elapsedMs(step);
          if (!name.startsWith("_")) figures.push({ name: `${title}: ${name}`, value, unit: "ms" });
        }
      } finally {
        await baton.stop();
      }
    }
  }
  return figures;
}
