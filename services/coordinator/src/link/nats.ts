import { type Bus, NatsBus } from "@baton/link";
import { BatonError, messageOf, natsServers } from "@baton/protocol";
import { sleep, systemClock } from "@baton/runtime";
import { type Authenticator, connect, type NatsConnection } from "@nats-io/transport-node";
import type { Logger } from "pino";
import { readRemovedKeys } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import { NatsLogins } from "./nats-logins.ts";
import { accountJwt, nodeJwt } from "./nats-trust.ts";

const requestTimeoutMs = 2000;
const supplyRetryMs = 200;

async function dial(servers: string[], authenticator: Authenticator): Promise<NatsConnection> {
  try {
    return await connect({
      ...natsServers(servers),
      name: "baton coordinator",
      authenticator,
      // The bridge checks a certificate against the name of the server in use.
      resolve: false,
      noEcho: true,
      noAsyncTraces: true,
      maxReconnectAttempts: -1,
      reconnectTimeWait: 100,
      reconnectJitter: 50,
      // After NATS loses its state, the account is unknown until it has been supplied again.
      ignoreAuthErrorAbort: true,
      pingInterval: 2000,
      timeout: 5000,
    });
  } catch (cause) {
    const where = servers.map((server) => server.replace(/\/\/.*@/, "//")).join(", ");
    const message = `Can't use NATS at ${where}: ${messageOf(cause)}. It must be running with the config that \`baton nats-config\` prints.`;
    throw new BatonError("unavailable", message, { cause });
  }
}

/** A coordinator's connection to the bus, which also controls which nodes the bus admits. */
export interface ClusterBus extends Bus {
  /** `host:port` of the server in use. */
  readonly server: string;
  readonly version: string;
  /** A second connection, for streams, so that no heartbeat queues behind their data. */
  readonly bulk: Bus;
  /** A credential that admits a node to its own subjects, until `expiresAtMs`. */
  credentialFor(nodeId: string, publicKey: string, expiresAtMs: number): Promise<string>;
  /** Tells the bus which nodes are removed. It disconnects them. */
  supplyAccount(): Promise<void>;
  /** The backstop for a failed attempt, and for two coordinators whose lists arrived out of order. */
  supplyAccountIfStale(): Promise<void>;
}

/** Returns the removed nodes' keys that NATS now knows. */
async function supplyAccount(store: Store, logins: NatsLogins, system: NatsConnection): Promise<string> {
  const removedKeys = await readRemovedKeys(store);
  const { seeds } = logins;
  const jwt = await accountJwt(seeds, removedKeys);
  const reply = await system.request("$SYS.REQ.CLAIMS.UPDATE", jwt, { timeout: requestTimeoutMs });
  const { error } = reply.json<{ error?: { description: string } }>();
  if (error) throw new BatonError("unavailable", `NATS refused Baton's account: ${error.description}`);
  await logins.accepted(seeds);
  return removedKeys.join();
}

/** Three connections to NATS: two in the nodes' account, and one in the system account to administer it. */
export class ClusterNats extends NatsBus implements ClusterBus {
  readonly bulk: Bus;
  readonly #store: Store;
  readonly #logins: NatsLogins;
  readonly #system: NatsConnection;
  readonly #nats: NatsConnection;
  #suppliedRemovals?: string;

  static async open(store: Store, servers: string[], log: Logger): Promise<ClusterNats> {
    const logins = new NatsLogins(store.keys);
    const hasFormerKeys = (await logins.load()) > 1;
    store.keys.onChange(() => void logins.load());
    const dialSystem = (): Promise<NatsConnection> => dial(servers, logins.system);
    const system = await (hasFormerKeys ? dialSystem().catch(dialSystem) : dialSystem());
    let bulk: NatsConnection | undefined;
    try {
      const supplied = await supplyAccount(store, logins, system);
      bulk = await dial(servers, logins.account);
      const bus = new ClusterNats(store, logins, { system, bulk, nats: await dial(servers, logins.account) }, log);
      bus.#suppliedRemovals = supplied;
      return bus;
    } catch (error) {
      await Promise.all([system.close(), bulk?.close()]);
      throw error;
    }
  }

  private constructor(
    store: Store,
    logins: NatsLogins,
    { system, bulk, nats }: Record<"system" | "bulk" | "nats", NatsConnection>,
    log: Logger,
  ) {
    super(nats, log);
    this.bulk = new NatsBus(bulk, log);
    this.#store = store;
    this.#logins = logins;
    this.#system = system;
    this.#nats = nats;
    this.onConnection((connected) =>
      connected ? log.info("NATS is back") : log.warn("NATS is unreachable; reconnecting"),
    );
    new NatsBus(system, log).onConnection((connected) => {
      if (connected) void this.#insistOnAccount(log);
    });
  }

  get server(): string {
    return this.#nats.getServer();
  }

  get version(): string {
    return this.#nats.info?.version ?? "";
  }

  credentialFor(nodeId: string, publicKey: string, expiresAtMs: number): Promise<string> {
    return nodeJwt(this.#logins.seeds, nodeId, publicKey, expiresAtMs);
  }

  async supplyAccount(): Promise<void> {
    this.#suppliedRemovals = undefined;
    this.#suppliedRemovals = await supplyAccount(this.#store, this.#logins, this.#system);
  }

  async supplyAccountIfStale(): Promise<void> {
    if (this.#suppliedRemovals !== (await readRemovedKeys(this.#store)).join()) await this.supplyAccount();
  }

  /** The database may be down too, and no node can connect until NATS has the account. */
  async #insistOnAccount(log: Logger): Promise<void> {
    for (let failures = 0; !this.#system.isClosed(); failures++) {
      try {
        return await this.supplyAccount();
      } catch (err) {
        if (failures === 0) log.warn({ err }, "NATS lacks the account");
        await sleep(systemClock, supplyRetryMs);
      }
    }
  }

  override async close(): Promise<void> {
    await Promise.all([super.close(), this.bulk.close(), this.#system.close()]);
  }
}
