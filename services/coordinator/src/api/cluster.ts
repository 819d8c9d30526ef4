import type { Config } from "@baton/config";
import { noModelAdvice } from "@baton/config";
import { type ClusterStatus, type Health, type Node, version } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import pTimeout from "p-timeout";
import type { Address } from "../address.ts";
import { writeBackup } from "../backup/format.ts";
import type { ClusterBus } from "../link/nats.ts";
import { nodeView } from "../session/fleet.ts";
import type { Storage } from "../storage/storage.ts";
import { readNodes } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import { describeDatabaseError } from "../store/store.ts";
import type { Handlers } from "./call.ts";
import { type KeysParts, keysApi } from "./keys.ts";

export interface ClusterParts extends KeysParts {
  store: Store;
  storage: Storage;
  clock: Clock;
  bus: ClusterBus;
  config: Config;
  address: Address;
  home: string;
  soleHost?: string;
}

async function probe(check: () => Promise<string>): Promise<Health> {
  try {
    return { ok: true, detail: await pTimeout(check(), { milliseconds: 3000, message: "no answer in 3 s" }) };
  } catch (error) {
    return { ok: false, detail: describeDatabaseError(error) };
  }
}

export function clusterApi(parts: ClusterParts): Handlers<"cluster"> {
  const { store, storage, clock, bus, config, home, address, soleHost = "" } = parts;
  return {
    ...keysApi(parts),
    backup: () => writeBackup({ store, places: storage.places, clock }),

    status: async (_, { caller }): Promise<ClusterStatus> => {
      let nodes: Node[] = [];
      let stored: ClusterStatus["storage"];
      const [database, nats] = await Promise.all([
        probe(async () => {
          nodes = (await readNodes(store.sql)).map(nodeView);
          stored = await storage.status();
          return `Postgres ${store.sql.parameters.server_version ?? ""}`.trim();
        }),
        probe(async () => {
          if (!bus.connected) throw new Error("not connected");
          await bus.roundTrip();
          const isBehind = store.identity.formerNatsSeeds && !parts.restartNats;
          return `NATS ${bus.version}${isBehind ? ", with the keys from before `baton keys rotate`: restart it with a new `baton nats-config`" : ""}`;
        }),
      ]);
      const name = config.model ?? nodes.find((node) => node.model)?.model;
      const model = { ok: name !== undefined, detail: name ?? noModelAdvice(home) };
      const relayedProviders = Object.keys(config.providers);
      return {
        version,
        url: address.url,
        database,
        nats,
        model,
        nodes,
        relayedProviders,
        storage: stored,
        agent: config.agent.name,
        role: caller.role,
        user: caller.userId,
        soleHost,
      };
    },
  };
}
