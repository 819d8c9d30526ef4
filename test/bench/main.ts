import { cpus } from "node:os";
import { parseArgs } from "node:util";
import { disposeAll } from "../support/processes.ts";
import { compare, type Effort } from "./compare.ts";
import type { Figure } from "./measure.ts";
import { type BenchModel, startBenchModel } from "./model.ts";

/** Baton alone. Each is loaded only when asked for. */
const suites: Record<string, (model: BenchModel, effort: Effort) => Promise<Figure[]>> = {
  defaults: async (model, effort) => (await import("./defaults.ts")).benchDefaults(model, effort),
  responses: async (model) => (await import("./responses.ts")).benchResponses(model),
  search: async (model) => (await import("./search.ts")).benchSearch(model, only),
  scale: async (model) => (await import("./scale.ts")).benchScale(model, only),
  fleet: async (model) => (await import("./fleet.ts")).benchFleet(model, only),
  endurance: async (model) => (await import("./scale.ts")).benchEndurance(model),
  interfaces: async (model) => (await import("./interfaces/interfaces.ts")).benchInterfaces(model, only),
  backup: async (model) => (await import("./backup.ts")).benchBackup(model),
  chat: async () => (await import("./chat.ts")).benchChat(),
  files: async (_, effort) => (await import("./files.ts")).benchFiles(effort, only),
  agents: async () => (await import("./agents.ts")).benchAgents(),
  snapshots: async () => (await import("./snapshots.ts")).benchSnapshots(),
  authorisation: async (model) => (await import("./authorisation.ts")).benchAuthorisation(model),
  streams: async () => (await import("./streams.ts")).benchStreams(),
  web: async () => (await import("./web.ts")).benchWeb(),
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    json: { type: "boolean" },
    repeats: { type: "string", default: "3" },
    seconds: { type: "string", default: "3" },
    peers: { type: "string" },
    only: { type: "string" },
  },
});
const only = new RegExp(values.only ?? ".", "i");
const known = ["compare", ...Object.keys(suites)];
const wanted = positionals.includes("all") ? known : positionals.length > 0 ? positionals : ["compare", "defaults"];
const effort = { repeats: Number(values.repeats), forMs: Number(values.seconds) * 1000 };
if (!wanted.every((name) => known.includes(name)) || !(effort.repeats >= 1 && effort.forMs > 0)) {
  console.error(
    `Usage: npm run bench -- [all | ${known.join(" | ")}]… [--json] [--repeats N] [--seconds N] [--peers REGEX] [--only REGEX]`,
  );
  process.exit(2);
}

console.log(`Node ${process.versions.node}, ${cpus().length} cores of ${cpus()[0]?.model}`);
const model = await startBenchModel();
try {
  const ratios = wanted.includes("compare")
    ? await compare(model, effort, values.peers ? new RegExp(values.peers, "i") : undefined)
    : undefined;
  for (const [name, suite] of Object.entries(suites).filter(([name]) => wanted.includes(name))) {
    console.log(`\n${name}`);
    for (const figure of await suite(model, effort)) {
      console.log(
        `  ${String(Number(figure.value.toPrecision(3))).padStart(9)} ${figure.unit.padEnd(9)} ${figure.name}`,
      );
    }
  }
  if (values.json && ratios) console.log(JSON.stringify(ratios));
} finally {
  model.stop();
  await disposeAll();
}
process.exit();
