// Real coordinators and nodes in one process: virtual time, a seeded network, and the real SQL on PGlite.
import type { Client } from "@baton/client";
import { loadConfig } from "@baton/config";
import { secretOf } from "@baton/protocol";
import { type Logger, pino } from "pino";
import { createToken } from "../../services/coordinator/src/auth/grants.ts";
import type { Script } from "../support/model/model.ts";
import { clientOf } from "./client.ts";
import { SimulatedCoordinator } from "./coordinator.ts";
import { Holders } from "./holders.ts";
import { Nats } from "./nats.ts";
import { Network } from "./network.ts";
import { SimulatedNode } from "./node.ts";
import { Postgres } from "./postgres.ts";
import { Process } from "./process.ts";
import type { Command } from "./tools.ts";
import { World } from "./world.ts";

/** Only one can exist at a time, since it replaces the process's clock. Time passes only in `world.run` and `pass`. */
export class Simulation {
  readonly config = { ...loadConfig("/nonexistent", {}), model: "simulated/model" };
  readonly nats: Nats;
  readonly coordinators: SimulatedCoordinator[] = [];
  readonly nodes: SimulatedNode[] = [];
  /** Where the clients run. */
  readonly users = new Process("users");
  readonly holders = new Holders();
  readonly commands: Command[] = [];
  /** Why a provider would have refused a request. */
  readonly refusals: string[] = [];
  readonly crashes: string[] = [];
  /** What any host has logged as a warning or an error. */
  readonly logged: { host: string; level: number; msg: string; time: number }[] = [];
  script: Script = () => "Done.";
  /** An operator's. */
  secret = "";
  readonly #log = pino({ level: "warn", base: null }, { write: (line) => this.logged.push(JSON.parse(line)) });

  /** The same seed gives the same run. */
  static async start(seed: number) {
    const network = new Network();
    const postgres = await Postgres.start(network);
    return new Simulation(new World(seed), network, postgres);
  }

  private constructor(
    readonly world: World,
    readonly network: Network,
    readonly postgres: Postgres,
  ) {
    this.nats = new Nats(network);
  }

  /** The operator's, on the first coordinator that is alive. */
  get client() {
    return this.clientsOf(this.secret)[this.coordinators.findIndex(({ process }) => process.isAlive)] as Client;
  }

  /** One for each coordinator. */
  clientsOf(secret: string) {
    return this.coordinators.map((coordinator) => clientOf(this.network, this.users, coordinator, secret));
  }

  logOf(host: string): Logger {
    return this.#log.child({ host });
  }

  async addCoordinator(host: string) {
    const coordinator = new SimulatedCoordinator(this, host);
    this.coordinators.push(coordinator);
    await this.world.run(coordinator.restart());
    const grant = { name: host, role: "operator", userId: "admin" } as const;
    const granting = coordinator.serve(({ parts }) => createToken(parts.store, parts.address, grant));
    this.secret = secretOf((await this.world.run(granting)).token);
    return coordinator;
  }

  /** Enrols a node, and does not start it. */
  async enrolNode(host: string) {
    const node = new SimulatedNode(this, host);
    this.nodes.push(node);
    await this.world.run(node.enrol());
    return node;
  }

  async addNode(host: string) {
    await this.world.run((await this.enrolNode(host)).restart());
  }

  stop() {
    this.world.end();
    return this.postgres.db.close();
  }
}
