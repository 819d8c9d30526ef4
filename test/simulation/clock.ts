import { setImmediate } from "node:timers/promises";
import type { Clock, Timer } from "@baton/runtime";

interface Entry {
  atMs: number;
  action(): void;
}

/** A day ahead, because Postgres checks its own timeouts by the real clock, and they must not seem to be due. */
const startMs = Date.now() + 86_400_000;

/** Resolves when nothing is left to run. The database driver writes from real immediates, so those are waited out too. */
async function quiescence() {
  do await setImmediate();
  while (process.getActiveResourcesInfo().includes("Immediate"));
}

/** Time that passes only when everything is waiting for it, and then jumps to the next timer. */
export class VirtualClock implements Clock {
  #elapsedMs = 0;
  /** Soonest first, and in the order of their making among equals. */
  readonly #timers: Entry[] = [];

  now = () => startMs + this.#elapsedMs;
  monotonic = () => this.#elapsedMs;
  soon = (action: () => void) => void this.after(0, action);

  after(delayMs: number, action: () => void): Timer {
    const entry = { atMs: this.#elapsedMs + Math.max(delayMs, 0), action };
    this.#timers.splice(this.#timers.findLastIndex(({ atMs }) => atMs <= entry.atMs) + 1, 0, entry);
    return {
      cancel: () => {
        const index = this.#timers.indexOf(entry);
        if (index >= 0) this.#timers.splice(index, 1);
      },
    };
  }

  /** Lets time pass until `work` settles. Fails if that takes over `withinMs` of virtual time. */
  async run<Result>(work: Promise<Result>, withinMs = 120_000): Promise<Result> {
    const deadlineMs = this.#elapsedMs + withinMs;
    let settled = false;
    const note = () => {
      settled = true;
    };
    work.then(note, note);
    for (;;) {
      await quiescence();
      if (settled) return work;
      const next = this.#timers[0];
      if (!next || next.atMs > deadlineMs) throw new Error(`Still waiting after ${withinMs} ms of virtual time`);
      this.#timers.shift();
      this.#elapsedMs = next.atMs;
      next.action();
    }
  }

  /** Lets that much time pass. */
  pass(ms: number) {
    return this.run(new Promise<void>((resolve) => this.after(ms, resolve)), ms);
  }
}
