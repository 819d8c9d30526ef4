export { writeBackup } from "./backup/format.ts";
export { restoreBackup } from "./backup/restore.ts";
export { type CoordinatorOptions, startCoordinator } from "./coordinator.ts";
export { natsServerConfig } from "./link/nats-trust.ts";
export { type PlaceOptions, Places } from "./storage/places/places.ts";
export type { KeySource } from "./store/keys/envelope.ts";
export { openStore, type Store } from "./store/store.ts";
