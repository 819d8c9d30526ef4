import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { cleanEnv } from "../support/baton.ts";
import { type Baton, startBaton } from "./baton.ts";
import { elapsedMs, type Figure, medianOf, proportionalMbOf, timed } from "./measure.ts";
import { type BenchModel, nowMs, promptFor } from "./model.ts";
import { drive } from "./workloads.ts";

/** From the SDK's call to its first text, less the time at which the model sent that text. Both ways count. */
async function firstTokenMs({ client, session }: Baton, model: BenchModel) {
  const asked = model.reported(({ id }) => id === "first");
  const startedMs = nowMs();
  let addedMs = 0;
  for await (const event of client.run({
    session,
    text: promptFor("first", { rounds: 0, chunks: 3, chunkMs: 30, stamp: true, report: true }),
  })) {
    if (event.type === "text_delta" && event.offset === 0) addedMs = nowMs() - Number.parseFloat(event.text);
  }
  return (await asked).atMs - startedMs + addedMs;
}

/** From sending `text` to the model's seeing its request hung up. */
async function cutMs({ client, session }: Baton, model: BenchModel, text: string) {
  const { id: sessionId } = await client.create(session);
  const asked = model.reported(({ id }) => id === sessionId);
  await client.send(sessionId, promptFor(sessionId, { rounds: 0, chunks: 1000, chunkMs: 20, report: true }));
  await asked;
  await sleep(50);
  const hungUp = model.reported((report) => report.id === sessionId && report.hungUp === true);
  const startedMs = nowMs();
  await client.send(sessionId, text);
  return (await hungUp).atMs - startedMs;
}

async function silentFailoverMs({ cluster, flags, turn }: Baton, model: BenchModel) {
  await cluster.join("sleeper", flags);
  const id = "frozen";
  const midway = model.reported((report) => report.id === id && report.round === 2);
  const finished = turn(promptFor(id, { rounds: 3, chunkMs: 10, report: true }), {
    placement: { preferNode: "sleeper" },
  });
  await midway;
  await sleep(100);
  const resumed = model.reported((report) => report.id === id && !report.hungUp);
  const frozenMs = nowMs();
  await cluster.freeze("sleeper");
  await finished;
  await cluster.kill("sleeper");
  return (await resumed).atMs - frozenMs;
}

/** How quickly Baton answers a person. The node is linked through the coordinator's port, as a remote one is. */
export async function benchResponses(model: BenchModel): Promise<Figure[]> {
  const baton = await startBaton(model, { bridged: true });
  const { cluster } = baton;
  const ms = async (name: string, times: number, sample: () => Promise<number>) => ({
    name,
    unit: "ms",
    value: await medianOf(times, sample),
  });
  try {
    const figures = [
      await ms("bare node start", 9, () =>
        elapsedMs(() => promisify(execFile)(process.execPath, ["-e", ""], { env: cleanEnv() })),
      ),
      await ms("baton session list", 9, () => elapsedMs(() => cluster.baton(["session", "list"]))),
    ];
    await drive(baton, 8, 2000);
    figures.push(
      await ms("added to the model's time to first token", 21, () => firstTokenMs(baton, model)),
      await ms("/stop, to the model request's end", 11, () => cutMs(baton, model, "/stop")),
      await ms("interrupt, to the model request's end", 11, () =>
        cutMs(baton, model, promptFor("next", { rounds: 0 })),
      ),
      await ms("node frozen, to the next request elsewhere (10 s lease)", 1, () => silentFailoverMs(baton, model)),
    );
    return [...figures, ...(await startAndIdle(model))];
  } finally {
    await baton.stop();
  }
}

async function startAndIdle(model: BenchModel): Promise<Figure[]> {
  const { cluster, stop } = await startBaton(model, { embedded: true }, { localNode: true });
  const sample = async () => {
    await cluster.terminate("coordinator");
    return elapsedMs(() => cluster.restart("coordinator"));
  };
  try {
    const startMs = await medianOf(3, sample);
    const { pid } = cluster.process("coordinator");
    await sleep(20_000);
    const earlyMb = proportionalMbOf(pid);
    // On Node 24, V8 gives back what the start took only after 100 s.
    await sleep(100_000);
    const { totalCpuMs, wallMs } = await timed({ all: pid }, () => sleep(60_000));
    return [
      { name: "warm baton up, embedded, with its node", unit: "ms", value: startMs },
      { name: "  its processes' memory after 20 s, with shared pages counted once", unit: "MB", value: earlyMb },
      { name: "  the same after three idle minutes", unit: "MB", value: proportionalMbOf(pid) },
      { name: "  their CPU in the third", unit: "% of a core", value: (100 * totalCpuMs) / wallMs },
    ];
  } finally {
    await stop();
  }
}
