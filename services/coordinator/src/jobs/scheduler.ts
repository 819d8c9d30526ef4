import type { Clock, Timer } from "@baton/runtime";

/**
 * Repeats jobs. None overlaps itself. They run at whole multiples of their intervals, so that an idle coordinator and its
 * database wake once for all of them.
 */
export class Scheduler {
  readonly #clock: Clock;
  readonly #onError: (error: unknown) => void;
  readonly #timers = new Map<object, Timer>();
  readonly #startedAtMs: number;
  #stopped = false;

  constructor(clock: Clock, onError: (error: unknown) => void) {
    this.#clock = clock;
    this.#onError = onError;
    this.#startedAtMs = clock.monotonic();
  }

  every(intervalMs: number, job: () => unknown): void {
    const wait = (): void => {
      if (!this.#stopped) this.#timers.set(job, this.#clock.after(this.#untilNext(intervalMs), run));
    };
    const run = async (): Promise<void> => {
      try {
        await job();
      } catch (error) {
        if (!this.#stopped) this.#onError(error);
      }
      wait();
    };
    wait();
  }

  stop(): void {
    this.#stopped = true;
    for (const timer of this.#timers.values()) timer.cancel();
  }

  /** At least half an interval, since a timer may fire early and a slow job should rest. */
  #untilNext(intervalMs: number): number {
    const elapsedMs = this.#clock.monotonic() - this.#startedAtMs;
    return Math.ceil((Math.round(elapsedMs / intervalMs) + 1) * intervalMs - elapsedMs);
  }
}
