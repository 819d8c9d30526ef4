export { NodeTools, type NodeToolsOptions, type SessionToolbox } from "./node-tools.ts";
