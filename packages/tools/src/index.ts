export type { Extras } from "./confiner.ts";
export type { Knowledge } from "./knowledge/knowledge.ts";
export { fitImage } from "./media/image.ts";
export { isPdf, readPdf } from "./media/pdf.ts";
export { NodeTools, type SessionToolbox } from "./node-tools.ts";
export type { Access, OutsideTools } from "./outside.ts";
export type { Exit, PipedProcess } from "./processes/process-tree.ts";
export type { Confinement } from "./sandbox/sandbox.ts";
export type { Supervision } from "./tool.ts";
