import { type Config, noModelAdvice } from "@baton/config";
import { BatonError, fromWireEvent, type HistoryReply, limits, retentionTickMs, subjects } from "@baton/protocol";
import type { Clock, Random } from "@baton/runtime";
import type { Telemetry } from "@baton/telemetry";
import type { Logger } from "pino";
import type { Address } from "./address.ts";
import { Api } from "./api/handlers.ts";
import { Authenticator } from "./auth/authenticator.ts";
import { Launcher } from "./automation/launcher.ts";
import { fireDueSchedules } from "./automation/schedules.ts";
import { Feeds } from "./feeds/feeds.ts";
import { LeaseKeeper, leaseTickMs } from "./jobs/leases.ts";
import { applyRetention } from "./jobs/retention.ts";
import { Scheduler } from "./jobs/scheduler.ts";
import { Announcer } from "./link/announcer.ts";
import { type AskAudience, shareAudience } from "./link/audience.ts";
import { linkHandlers } from "./link/handlers.ts";
import { Link } from "./link/link.ts";
import { remove } from "./link/membership.ts";
import type { ClusterBus } from "./link/nats.ts";
import { Monitor } from "./monitoring/monitor.ts";
import { Outbox } from "./notifications/outbox.ts";
import { Appender } from "./registry/appender.ts";
import { Budgets } from "./registry/budgets.ts";
import { Dispatcher } from "./registry/dispatcher.ts";
import { FileHistory } from "./registry/file-history.ts";
import { History } from "./registry/history.ts";
import { Registry } from "./registry/registry.ts";
import { newId, Transactor } from "./registry/transactor.ts";
import { Indexer } from "./search/indexer.ts";
import { FileReader } from "./storage/file-reader.ts";
import { Places } from "./storage/places/places.ts";
import { Storage } from "./storage/storage.ts";
import { deleteAbandonedForks } from "./store/history.ts";
import { announceCoordinator, readNodes } from "./store/nodes.ts";
import type { Store } from "./store/store.ts";
import { endStalledTransactions, isTransient } from "./store/store.ts";

/** All that a coordinator has of the world outside its process. A test can pass its own. */
export interface CoreOptions {
  store: Store;
  bus: ClusterBus;
  clock: Clock;
  random: Random;
  config: Config;
  home: string;
  address: Address;
  soleHost?: string;
  restartNats?(): Promise<void>;
  log: Logger;
  telemetry?: Telemetry;
  /** By default, the place that the config and the kind of database call for. */
  places?: Places;
}

/** Only this file and `coordinator.ts` see all the parts. Each layer declares the few that it takes. */
interface Parts extends CoreOptions {
  id: string;
  link: Link;
  storage: Storage;
  fileReader: FileReader;
  announcer: Announcer;
  authenticator: Authenticator;
  transactor: Transactor;
  registry: Registry;
  history: History;
  dispatcher: Dispatcher;
  appender: Appender;
  budgets: Budgets;
  feeds: Feeds;
  monitor: Monitor;
  askAudience: AskAudience;
  launcher: Launcher;
  indexer: Indexer;
}

/** A coordinator that listens on no socket. */
export interface Core {
  parts: Parts;
  /** What clients call. */
  api: Api;
  /** Ends the jobs and the open streams. The store and the bus are the caller's to close. */
  stop(): Promise<void>;
}

/** How long a lost wake-up can delay a watcher, a waiting session or a revocation. */
const backstopMs = 1000;

/** Wires the parts together, and starts nothing. */
export function assemble(options: CoreOptions): Parts {
  const { store, bus, clock, random, home, log } = options;
  const onError = (err: unknown): void => log.debug({ err }, "Left for the backstop");
  const monitor = new Monitor(options.telemetry, store, bus, clock, log);
  const id = newId(random);
  const link = new Link(bus, id, options);
  const feeds = new Feeds(
    store,
    clock,
    (holder, sessionId) => link.notify(holder, { resendLive: [sessionId] }),
    onError,
  );
  const announcer = new Announcer(bus, link, feeds, id);
  const traces = options.telemetry?.traces;
  const transactor = new Transactor({
    ...options,
    adviseOnModel: (model): string => noModelAdvice(home, model),
    spanOfTurn: traces?.spanOfTurn.bind(traces),
    onCommit(tx): void {
      announcer.changed(tx);
      dispatcher.afterCommit(tx);
      monitor.changed(tx);
    },
  });
  const dispatcher = new Dispatcher(store, transactor, onError);
  const places =
    options.places ?? new Places(store, { home, storageUrl: options.config.storage.url, env: process.env });
  const storage = new Storage({ ...options, places });
  const fileReader = new FileReader({
    store,
    storage,
    askNode: (nodeId, request): Promise<HistoryReply> =>
      link.call(nodeId, "readHistory", request, limits.fixedHistory.replyMs),
  });
  const budgets = new Budgets({ ...options, transactor });
  const appender = new Appender({
    ...options,
    budgets,
    storage,
    transactor,
    onCommit(chunks): void {
      announcer.appended(chunks);
      monitor.appended(chunks);
    },
  });
  const registry = new Registry(store, transactor, random, storage.content);
  const history = new History({ store, registry, transactor, files: new FileHistory(storage, fileReader) });
  const authenticator = new Authenticator(store, clock);
  return {
    ...options,
    id,
    link,
    storage,
    fileReader,
    announcer,
    authenticator,
    transactor,
    registry,
    history,
    dispatcher,
    appender,
    budgets,
    feeds,
    monitor,
    askAudience: shareAudience({ ...options, feeds }),
    launcher: new Launcher({ store, registry, content: storage.content }),
    indexer: new Indexer(store),
  };
}

/** Starts all that a coordinator does unasked. */
function startJobs(parts: Parts): Scheduler {
  const { store, bus, clock, config, feeds, dispatcher, authenticator, log } = parts;
  const onError = (err: unknown): void =>
    log[isTransient(err) || !bus.connected ? "debug" : "warn"]({ err }, "A job failed");
  const jobs = new Scheduler(clock, onError);
  const outbox = new Outbox({ ...parts, onError });
  const leases = new LeaseKeeper({ ...parts, removeNode: (nodeId): Promise<void> => remove(parts, nodeId) });
  bus.onConnection((connected) => {
    if (!connected) return;
    leases.distrust();
    feeds.interruptLists();
  });
  const { sessionMs, checkpointMs } = config.retention;
  jobs.every(leaseTickMs(config.cluster.leaseMs), () => leases.tick());
  jobs.every(backstopMs, () => parts.announcer.announcePresence());
  jobs.every(backstopMs, () => feeds.poll());
  jobs.every(backstopMs, () => dispatcher.sweep());
  jobs.every(backstopMs, () => dispatcher.stopOverdue(clock.now()));
  jobs.every(backstopMs, () => fireDueSchedules(parts));
  jobs.every(5 * backstopMs, () => parts.launcher.startLeftOver());
  jobs.every(backstopMs, () => outbox.sendDue());
  jobs.every(limits.search.everyMs, () => parts.indexer.run());
  const { exporter } = parts.monitor;
  if (exporter) jobs.every(exporter.intervalMs, () => exporter.run());
  jobs.every(2 * backstopMs, () => endStalledTransactions(store.sql));
  jobs.every(2 * backstopMs, () => authenticator.recheck());
  jobs.every(2 * backstopMs, () => store.keys.refresh());
  jobs.every(2 * backstopMs, () => parts.storage.tidy());
  jobs.every(5 * backstopMs, () => bus.supplyAccountIfStale());
  jobs.every(60_000, () => announceCoordinator(store, parts.address.url));
  jobs.every(60_000, () => leases.forgetEphemeralNodes());
  jobs.every(3_600_000, () => parts.budgets.forgetPastDays());
  jobs.every(600_000, () => deleteAbandonedForks(store));
  jobs.every(retentionTickMs(Math.min(sessionMs, checkpointMs)), () => applyRetention(parts));
  return jobs;
}

function serveNodes(parts: Parts): void {
  const { link, monitor, feeds } = parts;
  const handlers = linkHandlers(parts);
  const timed = { ...handlers };
  timed.append = (...call): ReturnType<typeof handlers.append> => monitor.timeAppend(() => handlers.append(...call));
  link.serve(timed, ({ items }, nodeId) => {
    for (const { afterSeq, event: sent } of items) {
      if (sent && feeds.isWatched(sent.sessionId))
        feeds.live({ nodeId, afterSeq, event: fromWireEvent({ ...sent, seq: 0 }) });
    }
  });
}

export async function startCore(options: CoreOptions): Promise<Core> {
  const { store, bus, address } = options;
  const parts = assemble(options);
  const { authenticator, monitor, link } = parts;
  const api = new Api(parts);
  await parts.storage.start();
  await parts.budgets.start();
  await announceCoordinator(store, address.url);
  const nodes = await readNodes(store.sql);
  serveNodes(parts);
  bus.subscribe(subjects.revocations, () => authenticator.forget());
  await bus.roundTrip();
  // Nodes must know this address at once: in an upgrade, the coordinator that they use is about to stop.
  for (const { id, standing } of nodes) if (standing === "live") link.notify(id, { reconcile: true });
  const jobs = startJobs(parts);
  return {
    parts,
    api,
    stop(): Promise<void> {
      jobs.stop();
      parts.indexer.stop();
      link.stop();
      authenticator.abortAll(new BatonError("unavailable", "The coordinator is stopping."));
      return monitor.stop();
    },
  };
}
