import { connect } from "@baton/client";
import { BatonError, type ClusterStatus, counted, type Health, type StorageStatus } from "@baton/protocol";
import prettyBytes from "pretty-bytes";
import { type JsonFlag, print, printJson } from "../output/output.ts";
import { healthOf } from "./channels.ts";
import { printNodes } from "./nodes.ts";

/** The coordinator gives each of its own probes 3 s. */
const answerWithinMs = 8000;

export async function fetchStatus(client = connect()): Promise<ClusterStatus> {
  const signal = AbortSignal.timeout(answerWithinMs);
  return client.api.cluster.status({}, { signal }).catch((error) => {
    if (!signal.aborted) throw error;
    throw new BatonError(
      "unavailable",
      `The coordinator at ${client.url} gave no answer in ${answerWithinMs / 1000} s.`,
    );
  });
}

function storageHealth({ place, packs, bytes, problems }: StorageStatus): Health {
  const usage = `${prettyBytes(bytes)} in ${counted(packs, "pack")}, in ${place}`;
  return { ok: problems.length === 0, detail: [usage, ...problems].join("\n") };
}

export async function status({ json }: JsonFlag): Promise<void> {
  const client = connect();
  const cluster = await fetchStatus(client);
  const { version, url, database, nats, model, nodes } = cluster;
  process.exitCode = database?.ok && nats?.ok ? 0 : 1;
  const { channels } = database?.ok ? await client.api.channels.list() : { channels: [] };
  if (json) return printJson({ ...cluster, channels });
  const online = nodes.filter(({ state }) => state === "online").length;
  const parts: Record<string, Health | undefined> = {
    Coordinator: { ok: true, detail: `Baton ${version} at ${url}` },
    Database: database,
    ...(cluster.storage && { Storage: storageHealth(cluster.storage) }),
    NATS: nats,
    Model: model,
    Nodes: { ok: online > 0, detail: database?.ok ? `${online} of ${nodes.length} online` : "unknown" },
  };
  for (const [name, health] of [
    ...Object.entries(parts),
    ...channels.map((one) => ["Channel", healthOf(one)] as const),
  ]) {
    print(`${health?.ok ? "✓" : "✗"} ${name.padEnd(12)} ${health?.detail.replaceAll("\n", `\n${" ".repeat(15)}`)}`);
  }
  if (!database?.ok) return;
  print("");
  printNodes(nodes);
}
