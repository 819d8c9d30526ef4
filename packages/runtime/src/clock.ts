export interface Timer {
  cancel(): void;
}

/** Time, passed in so that a test can run a whole cluster on virtual time. */
export interface Clock {
  /** Milliseconds since 1970. It may step in either direction. */
  now(): number;
  /** Milliseconds since some fixed moment. It never steps, but may stand still while the machine sleeps. */
  monotonic(): number;
  after(delayMs: number, action: () => void): Timer;
  /** Runs `action` once the input that has already arrived is handled. */
  soon(action: () => void): void;
}

/** The web app shares this file, and neither has nor calls it. */
declare function setImmediate(action: () => void): unknown;

/** Node fires a longer timer at once. */
const maxDelayMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, action): Timer {
    const timeout = setTimeout(action, Math.min(delayMs, maxDelayMs));
    return { cancel: (): void => clearTimeout(timeout) };
  },
  soon: (action) => void setImmediate(action),
};

/** Rejects with the signal's reason once it is aborted. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const abort = (): void => {
      timer.cancel();
      reject(signal?.reason);
    };
    const timer = clock.after(delayMs, () => {
      signal?.removeEventListener("abort", abort);
      resolve();
    });
    signal?.addEventListener("abort", abort, { once: true });
  });
}
