import { BatonError } from "@baton/protocol";
import { sleep, systemRandom } from "@baton/runtime";
import { type Core, startCore } from "../../services/coordinator/src/core.ts";
import { toFault } from "../../services/coordinator/src/http/faults.ts";
import { Places } from "../../services/coordinator/src/storage/places/places.ts";
import { diskOf } from "./disks.ts";
import { SimulatedBus } from "./nats.ts";
import { Process } from "./process.ts";
import type { Simulation } from "./simulation.ts";

/** All coordinators keep their packs in one directory, as they would in one bucket. */
export const packsDisk = diskOf("packs");
const packWriteMs = 30;

/** The real coordinator, without its sockets. */
export class SimulatedCoordinator {
  readonly url: string;
  process: Process;
  /** Undefined while it starts. */
  core?: Core;

  constructor(
    readonly simulation: Simulation,
    readonly host: string,
  ) {
    this.url = `http://${host}`;
    this.process = new Process(host);
  }

  async restart() {
    const { postgres, nats, config, world } = this.simulation;
    const { host, url } = this;
    const log = this.simulation.logOf(host);
    const clock = Object.assign(new Process(host), { skewMs: this.process.skewMs });
    this.process.kill();
    [this.process, this.core] = [clock, undefined];
    const spareBytes = () => (world.disks.full.has(diskOf("postgres")) ? 0 : Number.POSITIVE_INFINITY);
    const store = { ...(await postgres.openStore(clock)), disk: { directory: diskOf("postgres"), spareBytes } };
    // This bus admits anyone.
    const bus = Object.assign(await SimulatedBus.dial(nats, clock, log), {
      bulk: { subscribe: () => () => {}, onConnection() {} } as never,
      server: "simulated",
      version: "",
      credentialFor: async () => "",
      supplyAccount: async () => {},
      supplyAccountIfStale: async () => {},
    });
    const places = new Places(store, { home: packsDisk, storageUrl: "directory", env: {} });
    const { write } = places.current;
    places.current.write = (...file) => sleep(clock, packWriteMs).then(() => write(...file));
    const address = { url, localUrl: url, hosts: [host] };
    const home = diskOf(host);
    this.core = await startCore({ store, bus, places, clock, random: systemRandom, config, home, address, log });
  }

  /** Runs a handler, as the HTTP server would. */
  async serve<Result>(handle: (core: Core) => Promise<Result>) {
    const { core } = this;
    if (!core) throw new BatonError("unavailable", `${this.host} is starting.`);
    return handle(core).catch((error) => Promise.reject(toFault(error, core.parts.log)));
  }

  request<Result>(client: Process, timeoutMs: number, handle: (core: Core) => Promise<Result>) {
    return this.simulation.network.request(client, this.process, timeoutMs, () => this.serve(handle));
  }
}
