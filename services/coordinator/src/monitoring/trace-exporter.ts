import { type Event, limits } from "@baton/protocol";
import { type Telemetry, type TurnSpan, TurnSpans } from "@baton/telemetry";
import { LRUCache } from "lru-cache";
import pLimit from "p-limit";
import { readLogsAfter } from "../store/log-batches.ts";
import type { Sql } from "../store/store.ts";
import { claimTracedTurns, deleteTracedTurns, releaseTracedTurns, type TracedTurnRow } from "../store/traces.ts";

/** One turn as far as this coordinator has read it. Any coordinator can make it again from the log. */
class FollowedTurn {
  readThrough: number;
  isDone = false;
  /** With the `seq` of the record that ended each. */
  #unsent: { seq: number; span: TurnSpan }[] = [];
  #row: TracedTurnRow;
  #spans?: TurnSpans;

  constructor(row: TracedTurnRow) {
    this.#row = row;
    this.readThrough = row.after;
  }

  /** Another coordinator may have sent more meanwhile. */
  update(row: TracedTurnRow): this {
    this.#row = row;
    this.#unsent = this.#unsent.filter(({ seq }) => seq > row.sent);
    return this;
  }

  get row(): TracedTurnRow {
    return this.#row;
  }

  get isBehind(): boolean {
    return this.readThrough < this.#row.head;
  }

  get unsent(): TurnSpan[] {
    return this.#unsent.map(({ span }) => span);
  }

  read(records: readonly Event[]): void {
    for (const record of records) {
      if (this.isDone) return;
      if (record.type === "user_message") this.#spans ??= new TurnSpans(this.#row, record);
      const ended = this.#spans?.apply(record) ?? [];
      if (record.seq > this.#row.sent) this.#unsent.push(...ended.map((span) => ({ seq: record.seq, span })));
      this.readThrough = record.seq;
      this.isDone = record.type === "done";
    }
  }

  markSent(): void {
    this.update({ ...this.#row, sent: Math.max(this.#row.sent, this.readThrough) });
  }
}

const keyOf = ({ sessionId, after }: TracedTurnRow): string => `${sessionId} ${after}`;

/**
 * Follows the logs of traced turns, and sends each span once it has ended. A turn's place in the database moves only
 * when the collector has its spans, so a crash can repeat a span but never lose one. No turn waits for any of this.
 */
export class TraceExporter {
  readonly intervalMs: number;
  readonly #traces: NonNullable<Telemetry["traces"]>;
  readonly #sql: Sql;
  readonly #followed = new LRUCache<string, FollowedTurn>({ max: limits.traces.followedTurns });
  readonly #oneAtATime = pLimit(1);
  #isStopping = false;

  constructor(traces: NonNullable<Telemetry["traces"]>, sql: Sql) {
    this.intervalMs = traces.delayMs;
    this.#traces = traces;
    this.#sql = sql;
  }

  /** Sends all that is due, unless the collector fails. */
  run(): Promise<void> {
    return this.#oneAtATime(async () => {
      while ((await this.#pass()) && !this.#isStopping);
    });
  }

  /** Makes one last pass. What that leaves is for another coordinator, or for the next start. */
  stop(): Promise<void> {
    this.#isStopping = true;
    return this.run();
  }

  /** Says whether there may be more to send at once. */
  async #pass(): Promise<boolean> {
    const sql = this.#sql;
    const turns = (await claimTracedTurns(sql)).map((row) => this.#follow(row));
    if (turns.length === 0) return false;
    // A turn whose spans the collector has not taken is read no further, which bounds what is kept in memory.
    const toRead = turns.filter(({ unsent }) => unsent.length === 0);
    const logs = await readLogsAfter(
      sql,
      toRead.map(({ row, readThrough }) => [row.sessionId, readThrough]),
    );
    for (const [place, turn] of toRead.entries()) turn.read(logs[place] ?? []);

    const isSent = await this.#traces.send(turns.flatMap(({ unsent }) => unsent));
    if (isSent) for (const turn of turns) turn.markSent();
    const finished = turns.filter(({ isDone }) => isSent && isDone).map(({ row }) => row);
    const unfinished = turns.filter(({ isDone }) => !(isSent && isDone));
    // A turn that is up to date rests, or with many running turns the passes would never end.
    const others = unfinished.map(({ row, isBehind }) => ({
      ...row,
      waitMs: isSent && !isBehind ? this.intervalMs / 2 : undefined,
    }));
    await sql.batch([deleteTracedTurns(sql, finished), releaseTracedTurns(sql, others)]);
    for (const row of finished) this.#followed.delete(keyOf(row));
    return isSent && (turns.length === limits.traces.turnsPerPass || unfinished.some(({ isBehind }) => isBehind));
  }

  #follow(row: TracedTurnRow): FollowedTurn {
    const turn = this.#followed.get(keyOf(row))?.update(row) ?? new FollowedTurn(row);
    this.#followed.set(keyOf(row), turn);
    return turn;
  }
}
