export type { Knowledge } from "./knowledge.ts";
export { NodeTools } from "./node-tools.ts";
