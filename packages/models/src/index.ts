export { serverFacts } from "./facts/facts.ts";
export { createModel, type ModelOptions } from "./model.ts";
