import { once } from "node:events";
import { type AddressInfo, createServer, connect as dial, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { type Client, connect } from "@baton/client";
import { type Cluster, startCluster } from "../support/cluster.ts";
import { elapsedMs, type Figure, median, medianOf, percentile } from "./measure.ts";

const transferBytes = 512e6;
const block = Buffer.alloc(1e6, "x");

async function pour(socket: Socket) {
  for (let sent = 0; sent < transferBytes; sent += block.length) if (!socket.write(block)) await once(socket, "drain");
  socket.end();
}

/** From a key's write to its echo, in a terminal on the node. */
async function echoTimes(client: Client, id: string) {
  const shell = await client.shell(id, { command: "echo ready; cat", terminal: { columns: 80, rows: 24 } });
  const output = shell[Symbol.asyncIterator]();
  await output.next();
  const times: number[] = [];
  while (times.length < 500) {
    // Every process goes idle between keys, as it does for a person.
    await sleep(5);
    times.push(await elapsedMs(() => shell.write("x").then(() => output.next())));
  }
  await output.return(undefined);
  return times;
}

/** One connection through `baton forward`. Meanwhile it calls the node, over the connections that heartbeats use. */
async function transfer(cluster: Cluster, client: Client, id: string, direction: "download" | "upload") {
  const server = createServer((socket) => (direction === "download" ? pour(socket) : socket.resume()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const forward = cluster.spawn(["forward", id, `0:${port}`], { env: { BATON_URL: client.url } });
  const [, localPort] = await forward.waitFor(/:(\d+) to/);
  const socket = dial(Number(localPort), "127.0.0.1").resume();
  const calls: number[] = [];
  const callNode = async () => {
    while (!socket.destroyed) {
      calls.push(await elapsedMs(() => client.api.processes.list({ sessionId: id })));
      await sleep(100);
    }
  };
  const calling = callNode();
  const ms = await elapsedMs(() => Promise.all([direction === "upload" && pour(socket), once(socket, "close")]));
  await Promise.all([calling, forward.dispose()]);
  server.close();
  return { mbPerSecond: transferBytes / ms / 1000, slowestCallMs: Math.max(...calls) };
}

/** Shells and forwards, with the client on the node's coordinator and on another. */
export async function benchStreams(): Promise<Figure[]> {
  const cluster = await startCluster({ coordinators: 2, localNode: false, direct: true });
  const figures: Figure[] = [];
  try {
    // A node stays with an address that the cluster doesn't list.
    await cluster.join("a", ["--url", cluster.url.replace("127.0.0.1", "localhost")]);
    const { id } = await cluster.client.create({ settings: { permissions: "full" } });
    for (const [index, url] of cluster.urls.entries()) {
      const client = connect({ token: cluster.token, url });
      const add = (name: string, value: number, unit: string) =>
        figures.push({ name: `${index === 0 ? "one coordinator" : "two coordinators"}: ${name}`, value, unit });
      const run = async () => {
        for await (const _ of await client.shell(id, { command: "true" }));
      };
      add("a shell that runs `true`", await medianOf(9, () => elapsedMs(run)), "ms");
      const echoes = await echoTimes(client, id);
      add("a key's echo, median", median(echoes), "ms");
      add("a key's echo, p99", percentile(echoes, 0.99), "ms");
      for (const direction of ["download", "upload"] as const) {
        const { mbPerSecond, slowestCallMs } = await transfer(cluster, client, id, direction);
        add(direction, mbPerSecond, "MB/s");
        add(`the slowest call to the node during the ${direction}`, slowestCallMs, "ms");
      }
      client.close();
    }
  } finally {
    await cluster.stop();
  }
  return figures;
}
