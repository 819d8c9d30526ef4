import type { CallState } from "./calls.ts";

const maxIdenticalFailures = 3;
const maxFailedRounds = 5;

const failed = ({ result }: CallState): boolean => result?.status === "error" || result?.status === "denied";

/** Notices a turn that is going in circles. */
export class Breaker {
  #lastFailure = "";
  #identical = 0;
  #failedRounds = 0;
  tripped = false;

  /** Takes each round's calls once all have their results. */
  noteRound(calls: readonly CallState[]): void {
    for (const call of calls) {
      const failure = failed(call) ? JSON.stringify([call.use.name, call.use.input]) : "";
      this.#identical = !failure ? 0 : failure === this.#lastFailure ? this.#identical + 1 : 1;
      this.#lastFailure = failure;
    }
    this.#failedRounds = calls.every(failed) ? this.#failedRounds + 1 : 0;
    this.tripped = this.#identical >= maxIdenticalFailures || this.#failedRounds >= maxFailedRounds;
  }
}
