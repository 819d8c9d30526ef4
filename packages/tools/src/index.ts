export type { Knowledge } from "./knowledge.ts";
export { NodeTools, type SessionToolbox } from "./node-tools.ts";
export type { Access, OutsideTools } from "./outside.ts";
export type { Exit, PipedProcess } from "./processes/process-tree.ts";
