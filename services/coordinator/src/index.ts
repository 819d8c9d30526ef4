export { type Coordinator, type CoordinatorOptions, startCoordinator } from "./coordinator.ts";
export { natsServerConfig } from "./nodes/nats-trust.ts";
export { openStore, plannerSettings, type Store, type StoreOptions } from "./store/store.ts";
