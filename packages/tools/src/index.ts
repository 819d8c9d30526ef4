export type { Knowledge } from "./knowledge.ts";
export { NodeTools, type NodeToolsOptions, type SessionToolbox } from "./node-tools.ts";
