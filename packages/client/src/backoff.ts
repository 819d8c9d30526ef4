import delay from "delay";

/** Waits longer after each failure, up to two seconds, with jitter so that clients don't all return at once. */
export async function backoff(failures: number, signal?: AbortSignal): Promise<void> {
  await delay(Math.min(50 * 2 ** failures, 2000) * (0.5 + Math.random() / 2), { signal });
}
