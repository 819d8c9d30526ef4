export { serverFacts } from "./facts/facts.ts";
export { createModel, type ModelOptions, sharedDispatcher } from "./model.ts";
