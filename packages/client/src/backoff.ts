import { backoffMs, sleep, systemClock } from "@baton/runtime";

/** Waits before the next attempt to reach a coordinator. */
export function backoff(failures: number, signal?: AbortSignal): Promise<void> {
  return sleep(systemClock, backoffMs({ firstMs: 40, maxMs: 1600 }, failures, Math.random()), signal);
}
