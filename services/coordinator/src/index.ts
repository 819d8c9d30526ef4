export { type Coordinator, type CoordinatorOptions, startCoordinator } from "./coordinator.ts";
export { natsServerConfig } from "./nodes/nats-trust.ts";
export { openStore, type Store, type StoreOptions } from "./store/store.ts";
