import { hostname } from "node:os";
import type { Config } from "@baton/config";
import { InviteRequest, secretOf } from "@baton/protocol";
import { systemClock, systemRandom } from "@baton/runtime";
import { startTelemetry } from "@baton/telemetry";
import type { Logger } from "pino";
import type { Address } from "./address.ts";
import { type EntranceOptions, planEntrance } from "./api/entrance.ts";
import { createGrpcServer } from "./api/grpc.ts";
import { createHttpServer } from "./api/http.ts";
import { Listener } from "./api/listener.ts";
import { createInvite, createLoginLink, createToken, type Seeds, seedTokens, tokenFor } from "./auth/grants.ts";
import { startCore } from "./core.ts";
import { remove } from "./link/membership.ts";
import { ClusterNats } from "./link/nats.ts";
import { Relay } from "./relay/relay.ts";
import { firstUser } from "./session/access.ts";
import { findCredential } from "./store/credentials.ts";
import { readNodes } from "./store/nodes.ts";
import type { Store } from "./store/store.ts";

export interface CoordinatorOptions extends EntranceOptions {
  store: Store;
  natsUrls: string[];
  config: Config;
  home: string;
  port: number;
  seeds?: Seeds;
  webDir?: string;
  /** This machine's name, if NATS or the database runs in this process's care. */
  soleHost?: string;
  /** Present if NATS runs in this process's care. It starts it again, with the config for the present keys. */
  restartNats?(): Promise<void>;
  log: Logger;
}

export interface Coordinator {
  readonly url: string;
  /** Where this machine's own processes dial. */
  readonly localUrl: string;
  /** An operator's token for this machine: `known`, with today's address, while it is good. */
  ensureToken(name: string, known?: string): Promise<string>;
  /** An invite for a node on this machine. */
  invite(): Promise<string>;
  /** Removes a node of that name which came with a backup and has not started since, so that a new home can take it. */
  freeRestoredName(name: string): Promise<void>;
  loginLink(): Promise<string>;
  close(): Promise<void>;
}

/** A core, with the port and the NATS connection that it is reached through. */
export async function startCoordinator(options: CoordinatorOptions): Promise<Coordinator> {
  const { store, host, log } = options;
  const entrance = await planEntrance(store, options);
  await seedTokens(store, options.seeds ?? {});
  const listener = new Listener(entrance.tls);
  const port = await listener.listen(host, options.port);
  const address = entrance.addressAt(port);
  const bus = await ClusterNats.open(store, options.natsUrls, log).catch((error) => {
    listener.close();
    throw error;
  });

  const telemetry = await startTelemetry({ role: "coordinator", instance: `${hostname()}:${port}` }, (problem) =>
    log.warn(problem),
  );
  const core = await startCore({ ...options, bus, address, telemetry, clock: systemClock, random: systemRandom });
  const { parts, api } = core;
  const relay = new Relay(options.config.providers, parts.budgets);
  listener.serve(createHttpServer(parts, { api, relay, webDir: options.webDir }), createGrpcServer(api, listener, log));

  store.keys.onChange(() => {
    planEntrance(store, options).then(
      (renewed) => {
        listener.renew(renewed.tls);
        Object.assign(address, renewed.addressAt(port));
      },
      (err) => log.error({ err }, "The certificate could not be renewed"),
    );
  });

  const local = (): Address => ({ ...address, url: address.localUrl, ca: address.localCa });
  return {
    url: address.url,
    localUrl: address.localUrl,
    invite: async () => (await createInvite(store, local(), InviteRequest.create(), firstUser)).token,
    freeRestoredName: async (name): Promise<void> => {
      const node = (await readNodes(store.sql)).find((node) => node.name === name && node.boot === 0);
      if (node) await remove(parts, node.id);
    },
    loginLink: async () => (await createLoginLink(store, address, firstUser)).url,
    ensureToken: async (name, known): Promise<string> => {
      const secret = secretOf(known ?? "");
      if (secret && (await findCredential(store.sql, "token", secret))) return tokenFor(local(), secret);
      return (await createToken(store, local(), { ...firstUser, name })).token;
    },
    close: async (): Promise<void> => {
      // Nodes and watchers turn to another coordinator, while replies that this one is relaying get time to end.
      listener.stopAccepting();
      log.info("The coordinator is stopping");
      await Promise.all([core.stop(), bus.close(), relay.close()]);
      listener.close();
    },
  };
}
