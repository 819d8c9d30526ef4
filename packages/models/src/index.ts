export { asUncached, costAt, serverFacts, unpricedProblem } from "./facts/facts.ts";
export { Meter, unpricedModelIn } from "./meter.ts";
export { createModel, type ModelOptions, sharedDispatcher } from "./model.ts";
