// Real coordinators and nodes in one process: virtual time, a seeded network, and the real SQL on PGlite.
import { createHash } from "node:crypto";
import type { Client } from "@baton/client";
import { loadConfig } from "@baton/config";
import type { Store } from "@baton/coordinator";
import { NodeProfile, nodeCapabilities, routes, secretOf, version } from "@baton/protocol";
import type { Random } from "@baton/runtime";
import { createUser } from "@nats-io/nkeys";
import { type Logger, pino } from "pino";
import { createToken } from "../../services/coordinator/src/auth/grants.ts";
import { type Core, startCore } from "../../services/coordinator/src/core.ts";
import { toFault } from "../../services/coordinator/src/http/faults.ts";
import { enrol } from "../../services/coordinator/src/link/membership.ts";
import { connectLink } from "../../services/executor/src/link/connect.ts";
import type { Http } from "../../services/executor/src/link/http.ts";
import { startNode } from "../../services/executor/src/node/node.ts";
import { openMemoryStore } from "../support/memory-store.ts";
import { clientOf } from "./client.ts";
import { VirtualClock } from "./clock.ts";
import { type Script, simulatedMachine, type Work } from "./machine.ts";
import { Network } from "./network.ts";

function seededRandom(seed: number): Random {
  let drawn = 0;
  const next = (outputLength: number) => createHash("shake128", { outputLength }).update(`${seed} ${drawn++}`).digest();
  return { fraction: () => next(4).readUInt32BE() / 2 ** 32, hex: (bytes) => next(bytes).toString("hex") };
}

const notSimulated = (): never => {
  throw new Error("Byte streams are not simulated");
};

export interface Coordinator {
  host: string;
  core: Core;
  client: Client;
}

export class Simulation {
  readonly clock = new VirtualClock();
  readonly network: Network;
  readonly config = { ...loadConfig("/nonexistent", {}), model: "simulated/model", storage: { url: "postgres" } };
  /** Each start of the tool, on any node. */
  readonly work: Work[] = [];
  /** What any host has logged as a warning or an error. */
  readonly logged: { host: string; level: number; msg: string }[] = [];
  script: Script = () => "Done.";
  readonly #random: Random;
  readonly #log: Logger = pino({ level: "warn" }, { write: (line) => this.logged.push(JSON.parse(line)) });
  #store!: Store;

  /** The same seed gives the same run. */
  static async start(seed: number) {
    const simulation = new Simulation(seed);
    simulation.#store = await openMemoryStore(simulation.clock);
    return simulation;
  }

  private constructor(seed: number) {
    this.#random = seededRandom(seed);
    this.network = new Network(this.clock, this.#random);
  }

  async addCoordinator(host: string): Promise<Coordinator> {
    const [store, log, url] = [this.#store, this.#log.child({ host }), `http://${host}`];
    const address = { url, localUrl: url, hosts: [host] };
    // This bus admits anyone.
    const bus = Object.assign(this.network.connect(host, log), {
      server: "simulated",
      version: "",
      credentialFor: async () => "",
      supplyAccount: async () => {},
      supplyAccountIfStale: async () => {},
    });
    const { clock, config } = this;
    const core = await clock.run(
      startCore({ store, bus, clock, random: this.#random, config, home: "/nonexistent", address, log }),
    );
    const { token } = await clock.run(createToken(store, address, { name: host, role: "operator", userId: "admin" }));
    return { host, core, client: clientOf(core.api, secretOf(token)) };
  }

  /** Enrols a node with the coordinator, and starts its boot. Nothing runs on it yet. */
  async connectNode(name: string, { host, core, client }: Coordinator) {
    const { clock } = this;
    const common = { boot: 1, clock, random: this.#random, log: this.#log.child({ host: name }) };
    const invite = await clock.run(client.api.nodes.invite());
    const keys = { secret: this.#random.hex(24), natsPublicKey: createUser().getPublicKey() };
    const { nodeId } = await clock.run(enrol(core.parts, secretOf(invite.token), { name, ...keys }));
    const profile = NodeProfile.create({
      version,
      slots: 4,
      maxPermissions: "full",
      providers: ["simulated"],
      capabilities: [...nodeCapabilities],
    });
    const http = this.#httpBetween(name, nodeId, host, core);
    const dial = async () => this.network.connect(name, common.log);
    const link = await clock.run(connectLink({ ...common, nodeId, profile, http, dial }));
    return { ...common, name, nodeId, link };
  }

  /** Runs a node, and waits for its lease. */
  async addNode(name: string, coordinator: Coordinator) {
    const machine = simulatedMachine(name, this.clock, (messages) => this.script(messages), this.work);
    const node = startNode({ ...(await this.connectNode(name, coordinator)), ...machine });
    await this.clock.run(node.ready);
    return node;
  }

  /** Nothing else needs stopping: without time, nothing runs. */
  stop() {
    return this.#store.close();
  }

  #httpBetween(name: string, nodeId: string, host: string, { parts: { link, log } }: Core): Http {
    return {
      url: `http://${host}`,
      post: (path, body, timeoutMs = 30_000) =>
        this.network.request(name, host, timeoutMs, () =>
          link
            .answer(path.replace(routes.link(""), ""), nodeId, body)
            .catch((error) => Promise.reject(toFault(error, log))),
        ),
      stream: notSimulated,
      dispatcher: { dispatch: notSimulated },
      watchStreams() {},
      followCa() {},
      learn() {},
      giveUpOn() {},
      async close() {},
    };
  }
}
