import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `check` returns something truthy, for a state that no event announces. A throw counts as "not yet". */
export async function eventually<T>(check: () => T | Promise<T>, timeoutMs = 45_000): Promise<NonNullable<T>> {
  const deadline = Date.now() + timeoutMs;
  for (let pauseMs = 10; ; pauseMs = Math.min(pauseMs * 1.5, 200)) {
    let cause: unknown;
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      cause = error;
    }
    if (Date.now() > deadline) throw new Error(`Never came true: ${check}`, { cause });
    await sleep(pauseMs);
  }
}
