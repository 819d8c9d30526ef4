export { createModel, type ModelOptions } from "./model.ts";
