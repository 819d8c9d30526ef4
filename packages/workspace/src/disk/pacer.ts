import { setImmediate } from "node:timers/promises";
import { collectGarbage } from "@baton/packs";
import { limits } from "@baton/protocol";

let resting = 0;

/**
 * File work uses synchronous calls, which cost a fraction of a trip through the thread pool, and rests when its slice
 * is spent. Jobs that run together share one slice, so many scans delay a heartbeat no more than one does.
 */
export class Pacer {
  #until = performance.now() + limits.fileWorkSliceMs;
  #handled = 0;

  /** Asked for each path, and for each block of a large file. */
  get due(): boolean {
    this.#handled++;
    return performance.now() > this.#until;
  }

  async rest(): Promise<void> {
    // On a busy node a job of one file is due too, from waiting for its turn.
    if (this.#handled >= limits.fileThreads.fromFiles) collectGarbage("paths");
    resting++;
    await setImmediate();
    this.#until = performance.now() + limits.fileWorkSliceMs / resting--;
  }

  async each<T>(items: Iterable<T>, action: (item: T) => void): Promise<void> {
    for (const item of items) {
      action(item);
      if (this.due) await this.rest();
    }
  }
}
