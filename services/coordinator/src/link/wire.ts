import { BatonError, messageOf, natsServers, subjects } from "@baton/protocol";
import { connect, type Msg, type NatsConnection } from "@nats-io/transport-node";
import type { Logger } from "pino";
import { readRemovedKeys } from "../store/nodes.ts";
import type { Store } from "../store/store.ts";
import { accountJwt, coordinatorLogin } from "./nats-trust.ts";

const requestTimeoutMs = 2000;
const peerMemoryMs = 3000;

async function dial(store: Store, servers: string[], account: "system" | "account"): Promise<NatsConnection> {
  try {
    return await connect({
      ...natsServers(servers),
      name: "baton coordinator",
      authenticator: await coordinatorLogin(store.identity, account),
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

async function supplyAccount(store: Store, system: NatsConnection, removedKeys: string[]): Promise<void> {
  const jwt = await accountJwt(store.identity, removedKeys);
  const reply = await system.request("$SYS.REQ.CLAIMS.UPDATE", jwt, { timeout: requestTimeoutMs });
  const { error } = reply.json<{ error?: { description: string } }>();
  if (error) throw new BatonError("unavailable", `NATS refused Baton's account: ${error.description}`);
}

/** The coordinator's connection to NATS. Anything sent on it may be lost. */
export class Wire {
  /** Called when messages may have been missed. */
  onGap: () => void = () => {};
  connected = true;
  readonly #store: Store;
  readonly #system: NatsConnection;
  readonly #nats: NatsConnection;
  readonly #log: Logger;
  #suppliedRemovals?: string;
  /** Until one has had time to speak, a peer is assumed. */
  #peerHeardMs = performance.now();

  static async open(store: Store, servers: string[], log: Logger): Promise<Wire> {
    const system = await dial(store, servers, "system");
    try {
      const removedKeys = await readRemovedKeys(store);
      await supplyAccount(store, system, removedKeys);
      const wire = new Wire(store, system, await dial(store, servers, "account"), log);
      wire.#suppliedRemovals = removedKeys.join();
      return wire;
    } catch (error) {
      await system.close();
      throw error;
    }
  }

  private constructor(store: Store, system: NatsConnection, nats: NatsConnection, log: Logger) {
    this.#store = store;
    this.#system = system;
    this.#nats = nats;
    this.#log = log;
    void this.#followSystem();
    void this.#follow();
    this.subscribe(subjects.presence, () => {
      this.#peerHeardMs = performance.now();
    });
    this.announce();
  }

  /** Another coordinator has been heard lately. */
  get hasPeers(): boolean {
    return performance.now() - this.#peerHeardMs < peerMemoryMs;
  }

  announce(): void {
    this.publish(subjects.presence);
  }

  /** `host:port` of the server in use. */
  get server(): string {
    return this.#nats.getServer();
  }

  get version(): string {
    return this.#nats.info?.version ?? "";
  }

  /** Tells NATS which nodes are removed. It disconnects them. */
  async supplyAccount(): Promise<void> {
    this.#suppliedRemovals = undefined;
    const removedKeys = await readRemovedKeys(this.#store);
    await supplyAccount(this.#store, this.#system, removedKeys);
    this.#suppliedRemovals = removedKeys.join();
  }

  /** The backstop for a failed attempt, and for two coordinators whose lists arrived out of order. */
  async supplyAccountIfStale(): Promise<void> {
    if (this.#suppliedRemovals !== (await readRemovedKeys(this.#store)).join()) await this.supplyAccount();
  }

  publish(subject: string, payload?: Uint8Array, reply?: string): void {
    if (this.connected) this.#nats.publish(subject, payload, reply ? { reply } : undefined);
  }

  /** Call the result to unsubscribe. */
  subscribe(subject: string, handle: (message: Msg) => void | Promise<void>): () => void {
    const warn = (error: unknown): void => this.#log.warn({ err: error, subject }, "A NATS message was dropped");
    const subscription = this.#nats.subscribe(subject, {
      callback(error, message): void {
        try {
          if (error) throw error;
          handle(message)?.catch(warn);
        } catch (failure) {
          warn(failure);
        }
      },
    });
    return (): void => subscription.unsubscribe();
  }

  /** Resolves once the server has answered, and so has delivered all that came before. */
  roundTrip(): Promise<void> {
    return this.#nats.flush();
  }

  async close(): Promise<void> {
    this.connected = false;
    await Promise.all([this.#nats.close(), this.#system.close()]);
  }

  async #followSystem(): Promise<void> {
    for await (const { type } of this.#system.status()) {
      if (type === "reconnect") this.supplyAccount().catch((err) => this.#log.warn({ err }, "NATS lacks the account"));
    }
  }

  async #follow(): Promise<void> {
    for await (const { type } of this.#nats.status()) {
      if (type !== "disconnect" && type !== "reconnect") continue;
      this.connected = type === "reconnect";
      if (this.connected) this.#log.info("NATS is back");
      else this.#log.warn("NATS is unreachable; reconnecting");
      if (!this.connected) continue;
      this.#peerHeardMs = performance.now();
      this.onGap();
    }
  }
}
