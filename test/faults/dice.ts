import { createHash } from "node:crypto";

/** Random choices that follow from a label alone. Each actor has its own, so one's timing never shifts another's. */
export class Dice {
  #throws = 0;

  constructor(readonly label: string) {}

  /** From `min` to `max`, both included. */
  between(min: number, max: number) {
    const hash = createHash("sha256")
      .update(`${this.label} ${this.#throws++}`)
      .digest();
    return min + (hash.readUInt32BE() % (max - min + 1));
  }

  oneIn(count: number) {
    return this.between(1, count) === 1;
  }

  pick<T>(items: readonly T[]) {
    return items[this.between(0, items.length - 1)] as T;
  }

  weighted<Name extends string>(weights: Record<Name, number>) {
    return this.pick(
      Object.entries<number>(weights).flatMap(([name, weight]) => Array<Name>(weight).fill(name as Name)),
    );
  }

  shuffled<T>(items: readonly T[]) {
    const left = [...items];
    return items.flatMap(() => left.splice(this.between(0, left.length - 1), 1));
  }
}
