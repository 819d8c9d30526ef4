export { writeBackup } from "./backup/format.ts";
export { restoreBackup } from "./backup/restore.ts";
export { type Coordinator, type CoordinatorOptions, startCoordinator } from "./coordinator.ts";
export { natsServerConfig } from "./nodes/nats-trust.ts";
export { openStore, plannerSettings, type Store, type StoreOptions } from "./store/store.ts";
