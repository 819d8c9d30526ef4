/** A message costs every party far more than its content does, so a busy node waits this long for others to join it. */
const windowMsPerSession = 1 / 12;
const maxWindowMs = 5;

/** Decides when what should leave "at once" does: in this turn of the event loop, or on a busy node within a few ms. */
export class Departures {
  /** How many sessions are running here. */
  sessions = 0;
  readonly #waiting = new Set<() => void>();
  #lastMs = 0;

  /** Calls `send` once, however often it is asked for before then. */
  ask(send: () => void): void {
    if (this.#waiting.size === 0) {
      const waitMs = this.#lastMs + Math.min(this.sessions * windowMsPerSession, maxWindowMs) - performance.now();
      if (waitMs < 1) setImmediate(this.#depart);
      else setTimeout(this.#depart, waitMs);
    }
    this.#waiting.add(send);
  }

  readonly #depart = (): void => {
    this.#lastMs = performance.now();
    const senders = [...this.#waiting];
    this.#waiting.clear();
    for (const send of senders) send();
  };
}
