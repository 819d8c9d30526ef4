import { type Append, type AppendResults_Result, limits, packBySize, type Reach } from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import type { LiveStream } from "./live.ts";

/** A message costs every party far more than its content, so a busy node holds even urgent ones back this long. */
const urgentWindow = { msPerSession: 1 / 12, maxMs: 5 };
/** So many appends go at once. If all sessions shared one batch, the node and the database would take turns to idle. */
const fullBatch = { min: 16, share: 1 / 4 };
/** How long other live events wait. It is smooth enough to read, and one message carries many sessions' chunks. */
const liveWindowMs = 50;
/** A message of live events also takes sessions that are not yet due, up to this many in all. */
const streamsPerMessage = 100;

interface PendingAppend {
  append: Append;
  /** Of earlier attempts to send it. */
  failures: number;
  resolve(result: AppendResults_Result): void;
  reject(error: unknown): void;
}

interface Senders {
  appends(appends: Append[], failures: number): Promise<AppendResults_Result[]>;
  live(parts: Uint8Array[]): void;
}

function roughSize({ append: { records, files } }: PendingAppend): number {
  return records.length + (files ? files.pack.length + 400 : 0) + 50;
}

/** Batches what all the sessions of a node send: appends and live events. */
export class Outbox {
  /** An idle node sends what is urgent in this turn of the event loop. The more sessions run, the longer it waits. */
  runningSessions = 0;
  readonly #clock: Clock;
  readonly #send: Senders;
  /** A batch is answered when its slowest append is, so those that need a whole transaction go apart. */
  readonly #appends = { quick: [] as PendingAppend[], slow: [] as PendingAppend[] };
  readonly #urgentStreams = new Set<LiveStream>();
  #flushIsScheduled = false;
  #flushedAtMs = Number.NEGATIVE_INFINITY;
  /** When each stream is due, soonest first. One time for all would reach the watchers as a burst, and queue there. */
  readonly #dueAtMs = new Map<LiveStream, number>();
  #dueTimer?: Timer;

  constructor(clock: Clock, send: Senders) {
    this.#clock = clock;
    this.#send = send;
  }

  addAppend(append: Append, reach: Reach, failures: number): Promise<AppendResults_Result> {
    return new Promise((resolve, reject) => {
      this.#appends[reach === "log" ? "quick" : "slow"].push({ append, failures, resolve, reject });
      const waiting = this.#appends.quick.length + this.#appends.slow.length;
      if (waiting >= Math.max(fullBatch.min, this.runningSessions * fullBatch.share)) this.#flushAppends();
      else this.#scheduleFlush();
    });
  }

  addLive(stream: LiveStream, urgent: boolean): void {
    if (urgent) {
      this.#urgentStreams.add(stream);
      this.#scheduleFlush();
    } else if (!this.#dueAtMs.has(stream)) {
      this.#dueAtMs.set(stream, this.#clock.monotonic() + liveWindowMs);
      this.#dueTimer ??= this.#clock.after(liveWindowMs, this.#flushDue);
    }
  }

  #scheduleFlush(): void {
    if (this.#flushIsScheduled) return;
    this.#flushIsScheduled = true;
    const windowMs = Math.min(this.runningSessions * urgentWindow.msPerSession, urgentWindow.maxMs);
    const waitMs = this.#flushedAtMs + windowMs - this.#clock.monotonic();
    if (waitMs < 1) this.#clock.soon(this.#flushUrgent);
    else this.#clock.after(waitMs, this.#flushUrgent);
  }

  readonly #flushUrgent = (): void => {
    this.#flushIsScheduled = false;
    this.#flushedAtMs = this.#clock.monotonic();
    this.#flushAppends();
    this.#sendLive(this.#urgentStreams);
    this.#urgentStreams.clear();
  };

  #flushAppends(): void {
    for (const pending of [this.#appends.quick, this.#appends.slow]) {
      for (const batch of packBySize(pending.splice(0), roughSize, limits.maxNatsRequestBytes))
        void this.#sendAppends(batch);
    }
  }

  readonly #flushDue = (): void => {
    const nowMs = this.#clock.monotonic();
    const due: LiveStream[] = [];
    this.#dueTimer = undefined;
    for (const [stream, atMs] of this.#dueAtMs) {
      if (atMs > nowMs && due.length >= streamsPerMessage) {
        this.#dueTimer = this.#clock.after(Math.round(atMs - nowMs), this.#flushDue);
        break;
      }
      due.push(stream);
      this.#dueAtMs.delete(stream);
    }
    this.#sendLive(due);
  };

  #sendLive(streams: Iterable<LiveStream>): void {
    this.#send.live([...streams].flatMap((stream) => [...stream.take()]));
  }

  async #sendAppends(batch: PendingAppend[]): Promise<void> {
    try {
      const failures = Math.max(...batch.map((pending) => pending.failures));
      const results = await this.#send.appends(
        batch.map(({ append }) => append),
        failures,
      );
      for (const [index, { resolve }] of batch.entries()) resolve(results[index] ?? "retry");
    } catch (error) {
      for (const { reject } of batch) reject(error);
    }
  }
}
