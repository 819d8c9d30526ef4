export * from "./describe.ts";
export * from "./slash.ts";
export * from "./timeline.ts";
export * from "./transcript.ts";
