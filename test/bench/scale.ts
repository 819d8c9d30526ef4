import { setTimeout as sleep } from "node:timers/promises";
import type { Event } from "@baton/protocol";
import { inspect } from "../support/servers/postgres.ts";
import { type Baton, startBaton, type Variant } from "./baton.ts";
import { type Figure, percentile, residentMbOf, timed } from "./measure.ts";
import { type BenchModel, nowMs, promptFor } from "./model.ts";
import { drive } from "./workloads.ts";

const figure = (name: string, value: number, unit: string) => ({ name, value, unit });
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));
const residentMb = ({ processes }: Baton) =>
  residentMbOf(processes.coordinator as number) + residentMbOf(processes.executor as number);
const thirtyASecond = (seconds: number) => ({ rounds: 0, chunks: seconds * 30, chunkMs: 33, stamp: true });

/** Notes how long each chunk took from the model to here, for chunks sent within `window`. */
async function noteDelays(events: AsyncIterable<Event>, delays: number[], window: { fromMs: number; toMs: number }) {
  let failovers = 0;
  for await (const event of events) {
    if (event.type === "node_changed" && event.reason !== "placed") failovers++;
    if (event.type !== "text_delta") continue;
    const arrivedMs = nowMs();
    for (const sentMs of event.text.split(" ").map(Number))
      if (sentMs > window.fromMs && sentMs < window.toMs) delays.push(arrivedMs - sentMs);
  }
  return failovers;
}

async function liveSessions(count: number, baton: Baton, model: BenchModel) {
  const idleMb = residentMb(baton);
  const delays: number[] = [];
  const rampMs = 4 * count;
  const window = { fromMs: nowMs() + rampMs, toMs: nowMs() + rampMs + 10_000 };
  const runs = times(count, async (index) => {
    await sleep(index * 3);
    return noteDelays(
      baton.client.run({ session: baton.session, text: promptFor(`s${index}`, thirtyASecond(rampMs / 1000 + 11)) }),
      delays,
      window,
    );
  });
  await sleep(rampMs);
  const { cpuMs, wallMs } = await timed(
    { ...baton.processes, model: model.pid, "all, with the clients": process.pid },
    () => sleep(9000),
  );
  const busyMb = residentMb(baton);
  const failovers = (await Promise.all(runs)).reduce((sum, count) => sum + count);
  return [
    figure(
      `${count.toLocaleString("en")} watched sessions at 30 tokens/s: chunks delivered`,
      delays.length / 10,
      "a second",
    ),
    figure("  model chunk to client, p99", percentile(delays, 0.99), "ms"),
    figure("  failovers", failovers, ""),
    ...Object.entries(cpuMs).map(([name, ms]) => figure(`  CPU of ${name}`, ms / wallMs, "cores")),
    figure("  memory of coordinator and executor, a session", (busyMb - idleMb) / count, "MB"),
  ];
}

async function manyWatchers({ client, session }: Baton) {
  const { id } = await client.create(session);
  const delays: number[] = [];
  const window = { fromMs: nowMs() + 3000, toMs: Number.POSITIVE_INFINITY };
  await client.send(id, promptFor("watched", thirtyASecond(8)));
  await Promise.all(times(1000, () => noteDelays(client.watch(id, { untilIdle: true }), delays, window)));
  return [figure("1,000 watchers of one session: chunk to client, p99", percentile(delays, 0.99), "ms")];
}

async function longSession({ client, cluster, flags }: Baton, model: BenchModel) {
  const sql = inspect(cluster.databaseUrl);
  const figures: Figure[] = [];
  let sessionId = "";
  for (const rounds of [1000, 2000]) {
    for await (const event of client.run({ text: promptFor("long", { rounds }) })) sessionId = event.sessionId;
    const [row] =
      await sql`select sum(octet_length(records))::float8 as bytes from log where session_id = ${sessionId}`;
    figures.push(figure(`log of a ${rounds}-round session, which is also what its node sent`, row?.bytes / 1e6, "MB"));
  }
  await sql.end();
  await cluster.join("fresh", flags);
  await client.api.nodes.drain({ name: "worker" });
  const asked = model.reported(({ id }) => id === "loaded");
  const startedMs = nowMs();
  await client.send(sessionId, promptFor("loaded", { rounds: 0, report: true }));
  return [
    ...figures,
    figure("  prompt to model request on a node that has never seen it", (await asked).atMs - startedMs, "ms"),
  ];
}

async function manyTurns(baton: Baton) {
  const figures: Figure[] = [];
  let started = 0;
  for (const turns of [20_000, 60_000, 100_000]) {
    const lane = async () => {
      while (started < turns) await baton.turn(promptFor(`t${started++}`, { rounds: 0 }));
    };
    await Promise.all(times(64, lane));
    figures.push(
      figure(`memory of coordinator and executor after ${turns.toLocaleString("en")} turns`, residentMb(baton), "MB"),
    );
  }
  return figures;
}

async function overload({ client, session }: Baton) {
  const ids: string[] = [];
  for (let index = 0; index < 640; index++) ids.push((await client.create(session)).id);
  for (const id of ids) await client.send(id, promptFor(id, { rounds: 0, chunkMs: 100 }));
  const answers: number[] = [];
  const last = { sessionId: ids.at(-1) };
  for (let state = ""; state !== "idle"; await sleep(20)) {
    const startedMs = performance.now();
    [{ state }] = await Promise.all([client.api.sessions.get(last), client.create()]);
    answers.push(performance.now() - startedMs);
  }
  let overtaken = 0;
  let previousMs = 0;
  for (const sessionId of ids) {
    const startedMs = (await client.api.sessions.read({ sessionId })).events[0]?.atMs ?? 0;
    if (startedMs < previousMs) overtaken++;
    previousMs = startedMs;
  }
  return [
    figure("640 sessions for 64 slots: started out of order", overtaken, ""),
    figure("  a read and a write of the API meanwhile, p99", percentile(answers, 0.99), "ms"),
  ];
}

type Scenario = (baton: Baton, model: BenchModel) => Promise<Figure[]>;

async function inFreshClusters(model: BenchModel, scenarios: [Scenario, Variant?][]) {
  const figures: Figure[] = [];
  for (const [scenario, variant] of scenarios) {
    const baton = await startBaton(model, variant);
    await drive(baton, 16, 1000);
    figures.push(...(await scenario(baton, model).finally(baton.stop)));
  }
  return figures;
}

const scenarios: Record<string, [Scenario, Variant?]> = {
  "1000 sessions": [liveSessions.bind(null, 1000), { slots: 1000 }],
  "2000 sessions": [liveSessions.bind(null, 2000), { slots: 2000 }],
  watchers: [manyWatchers],
  long: [longSession],
  overload: [overload],
};

export const benchScale = (model: BenchModel, only: RegExp) =>
  inFreshClusters(
    model,
    Object.entries(scenarios).flatMap(([name, scenario]) => (only.test(name) ? [scenario] : [])),
  );

export const benchEndurance = (model: BenchModel) => inFreshClusters(model, [[manyTurns]]);
