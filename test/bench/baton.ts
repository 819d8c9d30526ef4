import { join } from "node:path";
import type { Client } from "@baton/client";
import { projectRoot } from "../support/baton.ts";
import { type ClusterOptions, startCluster } from "../support/cluster.ts";
import type { BenchModel } from "./model.ts";
import type { System } from "./system.ts";

/** Each departs from the headline set-up: a server node with its own provider, a fixed directory, a Postgres server. */
export interface Variant {
  scratch?: boolean;
  relay?: boolean;
  embedded?: boolean;
  snapshots?: boolean;
  /** The node reaches NATS through the coordinator's port, as a remote one does. */
  bridged?: boolean;
  env?: NodeJS.ProcessEnv;
  slots?: number;
}

export type Baton = Awaited<ReturnType<typeof startBaton>>;

/** The built product, as users run it, driven through the SDK that the package exports. */
export async function startBaton(model: BenchModel, variant: Variant = {}, options: ClusterOptions = {}) {
  const providers = { bench: { type: "openai", base_url: model.baseUrl, context_window: 10_000_000 } };
  const cluster = await startCluster({
    nodes: {},
    direct: true,
    embedded: variant.embedded,
    privatePostgres: !variant.embedded,
    env: variant.env,
    config: { model: "bench/m", providers, agent: { permissions: "full", max_rounds: 10_000 } },
    ...options,
  });
  const [natsUrl = ""] = await cluster.process("coordinator").waitFor(/nats:\/\/\S+/);
  const flags = [
    ...["--slots", String(variant.slots ?? 64), "--kind", variant.snapshots ? "local" : "server"],
    ...(variant.bridged ? [] : ["--nats-url", natsUrl]),
  ];
  if (variant.relay) cluster.options.config = {};
  await cluster.join("worker", flags);

  const { connect } = await import(join(projectRoot, "dist/sdk.js"));
  const client: Client = connect({ token: cluster.token });
  const session = variant.scratch
    ? {}
    : { workspace: { kind: "fixed" as const, node: "worker", dir: cluster.directory() } };

  async function turn(text: string, create: object = session, through: Client = client) {
    let answer = "";
    for await (const event of through.run({ text, session: create })) {
      if (event.type === "assistant_message") answer = event.text;
      else if (event.type === "error") throw new Error(event.message);
      else if (event.type === "tool_result" && event.status === "error") throw new Error(event.output);
      else if (event.type === "done" && event.reason !== "completed") throw new Error(`The turn ended ${event.reason}`);
    }
    return answer;
  }

  let doomed = 0;
  const system: System = {
    name: "Baton",
    processes: {
      coordinator: cluster.process("coordinator").pid,
      executor: cluster.process("worker").pid,
      ...(variant.embedded ? {} : { postgres: cluster.pidOf("postgres") }),
    },
    turn: (prompt) => turn(prompt),
    async startDoomedTurn(prompt) {
      const name = `doomed-${++doomed}`;
      await cluster.join(name, flags);
      const finished = turn(prompt, { placement: { preferNode: name } }).finally(() =>
        client.api.nodes.remove({ name }),
      );
      return { finished, kill: () => cluster.process(name).signal("SIGKILL") };
    },
    async stop() {
      client.close();
      await cluster.stop();
    },
  };
  return { ...system, turn, cluster, client, session, flags, natsUrl };
}
