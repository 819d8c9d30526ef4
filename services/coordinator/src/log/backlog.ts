/** What one reader has yet to take. Writing never waits; a reader that falls too far behind is dropped. */
export class Backlog<Item> {
  readonly #maxWeight: number;
  #items: Item[] = [];
  #weight = 0;
  #closed?: { error?: unknown };
  #wake?: () => void;

  constructor(maxWeight: number) {
    this.#maxWeight = maxWeight;
  }

  push(item: Item, weight: number): void {
    if (this.#closed) return;
    // A reader that keeps up is given an item of any size.
    if (this.#weight > this.#maxWeight) {
      this.#items = [];
      this.close();
      return;
    }
    this.#items.push(item);
    this.#weight += weight;
    this.#wake?.();
  }

  close(error?: unknown): void {
    this.#closed ??= { error };
    this.#wake?.();
  }

  /** All that waits, once there is any. Undefined when the reader has been dropped. */
  async take(): Promise<Item[] | undefined> {
    if (this.#items.length === 0 && !this.#closed) {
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
    return this.#items.splice(0);
  }
}
