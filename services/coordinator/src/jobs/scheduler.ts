import type { Clock, Timer } from "@baton/runtime";

/** Repeats jobs. Each waits out its interval after its last run has ended, so it never overlaps itself. */
export class Scheduler {
  readonly #clock: Clock;
  readonly #onError: (error: unknown) => void;
  readonly #timers = new Map<object, Timer>();
  #stopped = false;

  constructor(clock: Clock, onError: (error: unknown) => void) {
    this.#clock = clock;
    this.#onError = onError;
  }

  every(intervalMs: number, job: () => unknown): void {
    const wait = (): void => {
      if (!this.#stopped) this.#timers.set(job, this.#clock.after(intervalMs, run));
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
}
