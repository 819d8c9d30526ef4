// What a round costs as nodes and coordinators are added. The cores are few, so the measure is CPU time.
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect } from "@baton/client";
import { type Baton, startBaton } from "./baton.ts";
import { type Figure, timed } from "./measure.ts";
import type { BenchModel } from "./model.ts";
import { drive } from "./workloads.ts";

async function startLightNodes({ cluster, client, natsUrl }: Baton, first: number, count: number, slots: number) {
  const { token } = await client.api.nodes.invite({ uses: count });
  const args = [cluster.homeOf("worker"), token, natsUrl, ...[first, count, slots].map(String)];
  const child = fork(join(import.meta.dirname, "light-nodes.ts"), args, { execArgv: ["--import", "tsx"] });
  const exited = once(child, "exit").then(() => Promise.reject(new Error("The light nodes have ended")));
  await Promise.race([once(child, "message"), exited]);
  return child;
}

interface Fleet {
  nodes: number;
  coordinators: number;
}

async function benchOne(model: BenchModel, { nodes, coordinators }: Fleet): Promise<Figure[]> {
  const baton = await startBaton(model, { scratch: true }, { coordinators, externalNats: true });
  const { cluster, client } = baton;
  await cluster.terminate("worker");
  await client.api.nodes.remove({ name: "worker" });
  const child = await startLightNodes(baton, 0, nodes, Math.ceil(64 / nodes));
  const clients = cluster.urls.map((url) => connect({ token: cluster.token, url }));
  try {
    const names = cluster.urls.map((_, index) => (index === 0 ? "coordinator" : `coordinator-${index + 1}`));
    const processes = {
      ...Object.fromEntries(names.map((name) => [name, cluster.process(name).pid])),
      postgres: cluster.pidOf("postgres"),
      nats: cluster.pidOf("nats"),
      nodes: child.pid as number,
    };
    let turns = 0;
    const turn = (prompt: string) => baton.turn(prompt, {}, clients[turns++ % clients.length] as Client);
    const system = { ...baton, processes, turn };
    await sleep(2000);
    const idle = await timed(processes, () => sleep(4000));
    await drive(system, 64, 5000);
    const { rounds, wallMs, cpuMs, totalCpuMs } = await drive(system, 64, 5000);
    const online = (await client.api.nodes.list()).nodes.filter(({ state }) => state === "online").length;
    const name = `${online} of ${nodes} nodes online, coordinators: ${coordinators}`;
    return [
      { name, value: (rounds / wallMs) * 1000, unit: "rounds/s" },
      { name: "  CPU a round, in all", value: totalCpuMs / rounds, unit: "ms" },
      ...Object.entries(cpuMs).map(([part, ms]) => ({ name: `    of ${part}`, value: ms / rounds, unit: "ms" })),
      {
        name: "  idle, less the nodes",
        value: (idle.totalCpuMs - (idle.cpuMs.nodes ?? 0)) / idle.wallMs,
        unit: "cores",
      },
    ];
  } finally {
    for (const each of clients) each.close();
    child.kill();
    await baton.stop();
  }
}

export async function benchFleet(model: BenchModel, only: RegExp): Promise<Figure[]> {
  const fleets = [
    ...[3, 100, 1000].map((nodes) => ({ nodes, coordinators: 1 })),
    ...[2, 4].map((coordinators) => ({ nodes: 100, coordinators })),
  ];
  const figures: Figure[] = [];
  for (const fleet of fleets)
    if (only.test(`${fleet.nodes}x${fleet.coordinators}`)) figures.push(...(await benchOne(model, fleet)));
  return figures;
}
