import { type Event, limits } from "@baton/protocol";
import type { Telemetry, TracedTurn, TurnSource } from "@baton/telemetry";
import pLimit from "p-limit";
import type { Logger } from "pino";
import { readLog } from "../store/log.ts";
import type { Sql } from "../store/store.ts";

/** Leaves most of the pool's connections to the turns that are running. */
const maxReads = 2;

/** The turn that begins after `after`, as far as it is stored. */
async function readTurnAfter(sql: Sql, sessionId: string, after: number, through?: number): Promise<Event[]> {
  const records: Event[] = [];
  for (;;) {
    const page = await readLog(sql, sessionId, { after: records.at(-1)?.seq ?? after, through });
    if (page.length === 0) return records;
    for (const record of page) {
      records.push(record);
      if (record.type === "done") return records;
    }
  }
}

/** Reads ended turns back from the log, and sends their traces. No turn ever waits for it. */
export class TurnExporter {
  readonly #traces: NonNullable<Telemetry["traces"]>;
  readonly #sql: Sql;
  readonly #log: Logger;
  readonly #limit = pLimit(maxReads);
  readonly #pending = new Set<Promise<void>>();
  #isDropping = false;

  constructor(traces: NonNullable<Telemetry["traces"]>, sql: Sql, log: Logger) {
    this.#traces = traces;
    this.#sql = sql;
    this.#log = log;
  }

  add(turn: TracedTurn, after: number, through: number): void {
    const { sessionId } = turn;
    if (this.#pending.size >= limits.maxUntracedTurns) {
      if (!this.#isDropping)
        this.#log.warn("Turns end faster than they are traced. Set OTEL_TRACES_SAMPLER to trace a share");
      this.#isDropping = true;
      return;
    }
    if (this.#pending.size === 0) this.#isDropping = false;
    const source: TurnSource = {
      records: () => readTurnAfter(this.#sql, sessionId, after, through),
      subagentRecords: (childId) => readTurnAfter(this.#sql, childId, 0),
    };
    const sent = this.#limit(() => this.#traces.exportTurn(turn, source))
      .catch((err) => this.#log.warn({ err, sessionId }, "A turn could not be traced"))
      .finally(() => this.#pending.delete(sent));
    this.#pending.add(sent);
  }

  idle(): Promise<unknown> {
    return Promise.all(this.#pending);
  }
}
