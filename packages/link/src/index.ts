export * from "./bus.ts";
export * from "./nats-bus.ts";
export * from "./requests.ts";
export * from "./streams.ts";
