export { serverFacts } from "./facts/facts.ts";
export { Meter } from "./meter.ts";
export { createModel, type ModelOptions, sharedDispatcher } from "./model.ts";
