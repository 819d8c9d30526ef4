/** Waits between attempts: `firstMs` after the first failure, then twice as long each time, up to `maxMs`. */
export interface Backoff {
  firstMs: number;
  maxMs: number;
}

/**
 * The wait after `failures` earlier failures in a row. `jitter`, from 0 to 1, adds up to a quarter, so that callers who
 * failed together don't all return together.
 */
export function backoffMs({ firstMs, maxMs }: Backoff, failures: number, jitter: number): number {
  return Math.round(Math.min(firstMs * 2 ** failures, maxMs) * (1 + jitter / 4));
}
