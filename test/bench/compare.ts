import { startBaton } from "./baton.ts";
import { median } from "./measure.ts";
import type { BenchModel } from "./model.ts";
import { peers } from "./peers.ts";
import type { System } from "./system.ts";
import { drive, failover, latency, pacedCpu, throughput } from "./workloads.ts";

/** The first two are of Baton as its README sets it up. A peer has one set-up, whose figures stand in both places. */
const rows = [
  ...(["defaultThroughput", "defaultLatency", "commandThroughput", "commandLatency"] as const),
  ...(["throughput", "latency", "pacedCpu", "failover"] as const),
];
const asInReadme = { embedded: true, bridged: true, relay: true, scratch: true };
type Row = (typeof rows)[number];
type Medians = Partial<Record<Row, number>>;

export interface Effort {
  repeats: number;
  forMs: number;
}

/** How many times better than the best of `others`. Higher is better in every row. */
function ratios(baton: Medians, others: Medians[]) {
  const ratioOf = (row: Row) => {
    const figures = others.flatMap((other) => other[row] ?? []);
    const own = baton[row] as number;
    if (figures.length === 0) return Number.NaN;
    return /throughput/i.test(row) ? own / Math.max(...figures) : Math.min(...figures) / own;
  };
  return Object.fromEntries(rows.map((row) => [row, Number(ratioOf(row).toFixed(2))])) as Record<Row, number>;
}

/** Only one system runs at a time, freshly started and warmed up, so that none pays for another's background work. */
async function using(start: () => Promise<System>, forMs: number, work: (system: System) => Promise<Medians>) {
  const system = await start();
  try {
    await drive(system, 64, 2 * forMs);
    return await work(system);
  } finally {
    await system.stop();
  }
}

async function measure(start: () => Promise<System>, model: BenchModel, forMs: number): Promise<Medians> {
  const figures = await using(start, forMs, async (system) => ({
    throughput: await throughput(system, forMs),
    latency: await latency(system, forMs),
    pacedCpu: await pacedCpu(system, forMs),
    failover: await failover(system, model),
    commandThroughput: await throughput(system, forMs, { tool: "bash" }),
    commandLatency: await latency(system, forMs, { tool: "bash" }),
  }));
  return { ...figures, defaultThroughput: figures.throughput, defaultLatency: figures.latency };
}

function measureDefaults(model: BenchModel, forMs: number) {
  return using(
    () => startBaton(model, asInReadme),
    forMs,
    async (system) => ({
      defaultThroughput: await throughput(system, forMs),
      defaultLatency: await latency(system, forMs),
    }),
  );
}

/** Runs Baton and its peers in turn, repeat after repeat, and prints the medians. */
export async function compare(model: BenchModel, { repeats, forMs }: Effort, only?: RegExp) {
  const systems: Record<string, () => Promise<System>> = { Baton: () => startBaton(model) };
  for (const [name, start] of Object.entries(peers)) systems[name] = () => start(model, "openai");
  for (const [name, start] of Object.entries(peers)) systems[`${name}, Baton's client`] = () => start(model, "baton");
  const chosen = Object.entries(systems).filter(([name]) => name === "Baton" || !only || only.test(name));

  const samples = new Map<string, Medians[]>(chosen.map(([name]) => [name, []]));
  for (let repeat = 1; repeat <= repeats; repeat++) {
    for (const [name, start] of chosen) {
      console.error(`${name}, repeat ${repeat} of ${repeats}`);
      const figures = await measure(start, model, forMs);
      samples.get(name)?.push({ ...figures, ...(name === "Baton" && (await measureDefaults(model, forMs))) });
    }
  }

  const medians = [...samples].map(([name, all]): [string, Medians] => {
    const found = rows.map((row) => [row, all.flatMap((sample) => sample[row] ?? [])] as const);
    const measured = found.filter(([, values]) => values.length > 0);
    return [name, Object.fromEntries(measured.map(([row, values]) => [row, Number(median(values).toPrecision(3))]))];
  });
  const [[, baton], ...others] = medians as [[string, Medians], ...[string, Medians][]];
  const against = (sameClient: boolean) =>
    ratios(
      baton,
      others.filter(([name]) => name.includes(",") === sameClient).map(([, figures]) => figures),
    );
  console.log("throughput: rounds a second, 64 sessions. latency: ms a round, one session.");
  console.log("pacedCpu: ms of CPU a round, chunks 5 ms apart. failover: ms from a kill to the next request.");
  console.log("default: Baton as its README sets it up. command: the tool is bash.");
  console.table(Object.fromEntries(medians));
  console.table({ "Times the best peer": against(false), "The same, given Baton's client": against(true) });
  return against(false);
}
