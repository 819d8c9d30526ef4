export * from "./backoff.ts";
export * from "./clock.ts";
export * from "./lease.ts";
export * from "./random.ts";
