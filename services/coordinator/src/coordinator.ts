import { hostname } from "node:os";
import { type Config, noModelAdvice } from "@baton/config";
import { BatonError, InviteRequest, secretOf } from "@baton/protocol";
import { systemClock, systemRandom } from "@baton/runtime";
import { startTelemetry } from "@baton/telemetry";
import type { Logger } from "pino";
import type { Address } from "./api/address.ts";
import { type EntranceOptions, planEntrance } from "./api/entrance.ts";
import { createGrpcServer } from "./api/grpc.ts";
import { Api } from "./api/handlers.ts";
import { createHttpServer } from "./api/http.ts";
import { Listener } from "./api/listener.ts";
import { createInvite, createLoginLink, createToken, type Seeds, seedTokens, tokenFor } from "./auth/grants.ts";
import { randomId } from "./auth/identity.ts";
import { Sentry } from "./auth/sentry.ts";
import type { Context } from "./context.ts";
import { Feeds } from "./feeds/feeds.ts";
import { startChores } from "./jobs/chores.ts";
import { Announcer, askForHeartbeat, askForReplySoFar } from "./link/announcer.ts";
import { linkHandlers } from "./link/link.ts";
import { remove } from "./link/membership.ts";
import { serveNats } from "./link/serve-nats.ts";
import { Wire } from "./link/wire.ts";
import { Monitor } from "./monitoring/monitor.ts";
import { Appender } from "./registry/appender.ts";
import { Dispatcher } from "./registry/dispatcher.ts";
import { Registry } from "./registry/registry.ts";
import { Transactor } from "./registry/transactor.ts";
import { Relay } from "./relay/relay.ts";
import { findCredential } from "./store/credentials.ts";
import { announceCoordinator, readNodes } from "./store/nodes.ts";
import type { Store } from "./store/store.ts";

export interface CoordinatorOptions extends EntranceOptions {
  store: Store;
  natsUrls: string[];
  config: Config;
  home: string;
  port: number;
  seeds?: Seeds;
  webDir?: string;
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

function assemble(
  { store, config, home, log }: CoordinatorOptions,
  wire: Wire,
  address: Address,
  monitor: Monitor,
): Context {
  const [clock, random] = [systemClock, systemRandom];
  const onError = (err: unknown): void => log.debug({ err }, "Left for the backstop");
  const feeds = new Feeds(store, clock, (holder, sessionId) => askForReplySoFar(wire, holder, sessionId), onError);
  const announcer = new Announcer(wire, feeds);
  const transactor = new Transactor({
    store,
    config,
    clock,
    random,
    adviseOnModel: (model): string => noModelAdvice(home, model),
    onCommit(tx): void {
      announcer.changed(tx);
      dispatcher.afterCommit(tx);
      monitor.changed(tx);
    },
  });
  const dispatcher = new Dispatcher(store, transactor, onError);
  return {
    id: randomId(),
    home,
    config,
    address,
    log,
    store,
    wire,
    feeds,
    transactor,
    dispatcher,
    monitor,
    sentry: new Sentry(store, systemClock),
    registry: new Registry(store, transactor, random),
    appender: new Appender({
      store,
      transactor,
      clock,
      log,
      onCommit(chunks): void {
        announcer.appended(chunks);
        monitor.appended(chunks);
      },
    }),
  };
}

export async function startCoordinator(options: CoordinatorOptions): Promise<Coordinator> {
  const { store, host, log } = options;
  const entrance = await planEntrance(store, options);
  await seedTokens(store, options.seeds ?? {});
  const listener = new Listener(entrance.tls);
  const port = await listener.listen(host, options.port);
  const address = entrance.addressAt(port);
  const wire = await Wire.open(store, options.natsUrls, log).catch((error) => {
    listener.close();
    throw error;
  });

  const telemetry = await startTelemetry({ role: "coordinator", instance: `${hostname()}:${port}` }, (problem) =>
    log.warn(problem),
  );
  const context = assemble(options, wire, address, new Monitor(telemetry, store, wire, log));
  await announceCoordinator(store, address.url);
  const api = new Api(context);
  const link = context.monitor.timing(linkHandlers(context));
  const relay = new Relay(options.config.providers);
  const running = new AbortController();
  serveNats(context, link);
  await wire.roundTrip();
  listener.serve(createHttpServer(context, { api, link, relay, webDir: options.webDir }), createGrpcServer(api, log));
  startChores(context, running.signal);
  // Nodes must know this address at once: in an upgrade, the coordinator that they use is about to stop.
  for (const { id, standing } of await readNodes(store.sql)) if (standing === "live") askForHeartbeat(wire, id);

  const local = { ...address, url: address.localUrl, ca: address.localCa };
  return {
    url: address.url,
    localUrl: address.localUrl,
    invite: async () => (await createInvite(store, local, InviteRequest.create())).token,
    freeRestoredName: async (name): Promise<void> => {
      const node = (await readNodes(store.sql)).find((node) => node.name === name && node.boot === 0);
      if (node) await remove(context, node.id);
    },
    loginLink: async () => (await createLoginLink(store, address, "operator")).url,
    ensureToken: async (name, known): Promise<string> => {
      const secret = secretOf(known ?? "");
      if (secret && (await findCredential(store.sql, "token", secret))) return tokenFor(local, secret);
      return (await createToken(store, local, name, "operator")).token;
    },
    close: async (): Promise<void> => {
      running.abort();
      // Nodes and watchers turn to another coordinator, while replies that this one is relaying get time to end.
      listener.stopAccepting();
      log.info("The coordinator is stopping");
      context.sentry.abortAll(new BatonError("unavailable", "The coordinator is stopping."));
      await Promise.all([wire.close(), relay.close(), context.monitor.stop()]);
      listener.close();
    },
  };
}
