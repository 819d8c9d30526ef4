export * from "./describe.ts";
export * from "./firing.ts";
export * from "./processes.ts";
export * from "./rewind.ts";
export { senderToShow } from "./sender.ts";
export * from "./slash.ts";
export * from "./timeline.ts";
export * from "./transcript.ts";
