export type { Knowledge } from "./knowledge.ts";
export { NodeTools, type SessionToolbox } from "./node-tools.ts";
