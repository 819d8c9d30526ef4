import type { Config } from "@baton/config";
import type { Logger } from "pino";
import type { Address } from "./api/address.ts";
import type { Sentry } from "./auth/sentry.ts";
import type { Feeds } from "./feeds/feeds.ts";
import type { Wire } from "./link/wire.ts";
import type { Monitor } from "./monitoring/monitor.ts";
import type { Appender } from "./registry/appender.ts";
import type { Dispatcher } from "./registry/dispatcher.ts";
import type { Registry } from "./registry/registry.ts";
import type { Transactor } from "./registry/transactor.ts";
import type { Store } from "./store/store.ts";

/** The parts of one running coordinator. */
export interface Context {
  id: string;
  home: string;
  config: Config;
  address: Address;
  log: Logger;
  store: Store;
  wire: Wire;
  sentry: Sentry;
  transactor: Transactor;
  registry: Registry;
  dispatcher: Dispatcher;
  appender: Appender;
  feeds: Feeds;
  monitor: Monitor;
}
