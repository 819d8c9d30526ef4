import type { Clock, Timer } from "@baton/runtime";

/** Writes to a client are batched for this long. Nodes batch for longer, so a steady stream is not delayed. */
const minGapMs = 40;

/** What one reader has yet to take. Writing never waits; a reader that falls too far behind is dropped. */
export class Backlog<Item> {
  readonly #clock: Clock;
  readonly #maxWeight: number;
  #items: Item[] = [];
  #weight = 0;
  #closed?: { error?: unknown };
  #wake?: () => void;
  #timer?: Timer;
  #takenAtMs = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock, maxWeight: number) {
    this.#clock = clock;
    this.#maxWeight = maxWeight;
  }

  /** An item that `canWait` is delayed until `minGapMs` after the last `take`, to go out with later items. */
  push(item: Item, weight: number, canWait = false): void {
    if (this.#closed) return;
    // A reader that keeps up is given an item of any size.
    if (this.#weight > this.#maxWeight) {
      this.#items = [];
      this.close();
      return;
    }
    this.#items.push(item);
    this.#weight += weight;
    const waitMs = canWait ? this.#takenAtMs + minGapMs - this.#clock.monotonic() : 0;
    if (waitMs < 1) this.#release();
    else this.#timer ??= this.#clock.after(waitMs, this.#release);
  }

  close(error?: unknown): void {
    this.#closed ??= { error };
    this.#release();
  }

  /** All that waits, once there is any. Undefined when the reader has been dropped. */
  async take(): Promise<Item[] | undefined> {
    if ((this.#items.length === 0 || this.#timer) && !this.#closed) {
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
      this.#wake = undefined;
    }
    if (this.#items.length === 0) {
      if (this.#closed?.error) throw this.#closed.error;
      return undefined;
    }
    this.#weight = 0;
    this.#takenAtMs = this.#clock.monotonic();
    return this.#items.splice(0);
  }

  readonly #release = (): void => {
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#wake?.();
  };
}
