import type { Clock } from "@baton/runtime";
import { isTransient } from "./store.ts";

interface Entry<Item, Result> {
  item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Group commit: what arrives while one batch is at the database forms the next. Nothing waits for a timer. */
export class Batcher<Item, Result> {
  readonly #clock: Clock;
  readonly #run: (items: Item[]) => Promise<Result[]>;
  readonly #maxItems: number;
  readonly #waiting: Entry<Item, Result>[] = [];
  #busy = false;

  constructor(clock: Clock, run: (items: Item[]) => Promise<Result[]>, maxItems: number) {
    this.#clock = clock;
    this.#run = run;
    this.#maxItems = maxItems;
  }

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ item, resolve, reject });
      if (this.#busy) return;
      this.#busy = true;
      this.#clock.soon(() => void this.#drain());
    });
  }

  async #drain(): Promise<void> {
    while (this.#waiting.length > 0) await this.#settle(this.#waiting.splice(0, this.#maxItems));
    this.#busy = false;
  }

  async #settle(batch: Entry<Item, Result>[]): Promise<void> {
    try {
      const results = await this.#run(batch.map(({ item }) => item));
      for (const [index, entry] of batch.entries()) entry.resolve(results[index] as Result);
    } catch (error) {
      if (batch.length === 1 || isTransient(error)) {
        for (const entry of batch) entry.reject(error);
        return;
      }
      // One bad item never fails the others.
      await this.#settle(batch.slice(0, batch.length >> 1));
      await this.#settle(batch.slice(batch.length >> 1));
    }
  }
}
