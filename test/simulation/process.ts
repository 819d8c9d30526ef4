import { EventEmitter } from "node:events";
import type { Clock, Timer } from "@baton/runtime";

/**
 * One run of one program. Its timers and its input all pass through `run`, so a frozen one does nothing until it is
 * thawed, and a dead one nothing at all.
 */
export class Process extends EventEmitter<{ exit: [] }> implements Clock {
  isAlive = true;
  /** How far its wall clock is off. */
  skewMs = 0;
  #frozen?: { atMs: number; isAsleep: boolean };
  #sleptMs = 0;
  readonly #held: (() => void)[] = [];

  constructor(readonly host: string) {
    super();
    this.setMaxListeners(0);
  }

  now = () => Date.now() + this.skewMs;
  monotonic = () => performance.now() - this.#sleptMs;
  soon = (action: () => void) => void this.after(0, action);

  after(delayMs: number, action: () => void): Timer {
    let isCancelled = false;
    const timeout = setTimeout(() => this.run(() => isCancelled || action()), Math.ceil(Math.min(delayMs, 2 ** 30)));
    return {
      cancel() {
        isCancelled = true;
        clearTimeout(timeout);
      },
    };
  }

  run(action: () => void) {
    if (this.#frozen || this.#held.length > 0) this.#held.push(action);
    else if (this.isAlive) action();
  }

  /** While a machine is asleep, its monotonic clock stands still too. */
  freeze(isAsleep = false) {
    this.#frozen ??= { atMs: performance.now(), isAsleep };
  }

  thaw() {
    if (this.#frozen?.isAsleep) this.#sleptMs += performance.now() - this.#frozen.atMs;
    this.#frozen = undefined;
    this.#catchUp();
  }

  kill() {
    if (!this.isAlive) return;
    this.isAlive = false;
    this.emit("exit");
  }

  /** One at a time, so that each is handled before the next, as an event loop would. */
  #catchUp() {
    if (this.#frozen || !this.isAlive) return;
    this.#held.shift()?.();
    if (this.#held.length > 0) setTimeout(() => this.#catchUp());
  }
}
