import { type Append, type AppendResults_Result, BatonError, packBySize } from "@baton/protocol";
import { type Link, maxNatsRequestBytes, persist } from "./link.ts";

type Result = Exclude<AppendResults_Result, "retry">;

interface Entry {
  append: Append;
  failures: number;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

function roughSize({ append: { records, blobs, changes } }: Entry): number {
  const entries = (changes?.changed.length ?? 0) + (changes?.removed.length ?? 0);
  return blobs.reduce((sum, { bytes }) => sum + bytes.length + 80, records.length + entries * 200 + 50);
}

/** Sends the appends that all sessions make at about the same time as one message. */
export class Appends {
  readonly #link: Link;
  /** A batch is answered when its slowest append is, so those that need a whole transaction go apart. */
  readonly #waiting = { plain: [] as Entry[], other: [] as Entry[] };

  constructor(link: Link) {
    this.#link = link;
  }

  /** Resends until there is an answer, or `signal` is aborted. */
  send(append: Append, isPlain: boolean, signal: AbortSignal): Promise<Result> {
    const attempt = (failures: number): Promise<Result> =>
      new Promise((resolve, reject) => {
        this.#waiting[isPlain ? "plain" : "other"].push({ append, failures, resolve, reject });
        this.#link.departures.ask(this.#flush);
      });
    return persist(attempt, signal);
  }

  readonly #flush = (): void => {
    for (const entries of [this.#waiting.plain, this.#waiting.other]) {
      for (const batch of packBySize(entries.splice(0), roughSize, maxNatsRequestBytes)) void this.#sendBatch(batch);
    }
  };

  async #sendBatch(batch: Entry[]): Promise<void> {
    try {
      const failures = Math.max(...batch.map((entry) => entry.failures));
      const { results } = await this.#link.callOnce("append", { appends: batch.map(({ append }) => append) }, failures);
      for (const [index, { resolve, reject }] of batch.entries()) {
        const result = results[index] ?? "retry";
        if (result === "retry") reject(new BatonError("unavailable", "The database did not take the append."));
        else resolve(result);
      }
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }
}
