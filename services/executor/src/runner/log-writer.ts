import {
  Append,
  type AppendResults_Result,
  BatonError,
  type Envelope,
  type Event,
  type EventBody,
  encodeEvents,
  type Reach,
  reachOf,
} from "@baton/protocol";
import type { Clock, Timer } from "@baton/runtime";
import { blankCheckpoint, type Taken } from "../workspace/workspace.ts";

/** Records that are stored together or not at all. */
interface Segment {
  records: Event[];
  /** Its checkpoint is still being taken. */
  waiting?: boolean;
  taken?: Taken;
  flags?: CheckpointFlags;
}

/** What is true of a checkpoint, and so must be stored with it and no earlier. */
type CheckpointFlags = Pick<Append, "handledItemIds" | "hasBackground">;

interface Options {
  clock: Clock;
  envelope(): Envelope;
  /** The `seq` before the first record. */
  head: number;
  send(append: Append, reach: Reach): Promise<AppendResults_Result>;
  /** Aborted when the session is lost. */
  lost: AbortSignal;
  onFenced(error: unknown): void;
  onStored(records: readonly Event[]): void;
}

/** A result waits this long to share a commit with the next reply. Committed alone, it would delay that reply's commit. */
const shareMs = 25;

/** Numbers one holder's records and stores them in order, with one append in flight. */
export class LogWriter {
  /** The `seq` of the newest record, stored or not. */
  head: number;
  /** The append that gives the session up is under way. */
  ending = false;
  readonly #options: Options;
  readonly #segments: Segment[] = [];
  #handled: string[] = [];
  #stored: number;
  #waiters: { seq: number; resolve(): void; reject(error: unknown): void }[] = [];
  #timer?: Timer;
  #sending = false;

  constructor(options: Options) {
    this.#options = options;
    this.head = this.#stored = options.head;
    options.lost.addEventListener("abort", () => this.#drop());
  }

  append(bodies: readonly EventBody[]): Event[] {
    const records = this.#number(bodies);
    this.#segments.push({ records });
    this.#flushLater();
    return records;
  }

  /** Adds a `checkpoint` record after `bodies`. Neither they nor later records are sent before it has been taken. */
  appendWithCheckpoint(bodies: readonly EventBody[], take: () => Promise<Taken>, flags: CheckpointFlags): Event[] {
    const records = this.#number([...bodies, blankCheckpoint]);
    const segment: Segment = { records, waiting: true, flags };
    this.#segments.push(segment);
    const ready = (taken: Taken): void => {
      Object.assign(records.at(-1) as Event, taken.record, { atMs: this.#options.clock.now() });
      Object.assign(segment, { taken, waiting: false });
      if (this.#options.lost.aborted) taken.settle(false);
      else if (this.#waiters.length > 0) this.#flush();
      else this.#flushLater();
    };
    take().then(ready, this.#options.onFenced);
    return records;
  }

  /** Sends waiting records early. A reply that ends in this turn of the event loop still shares their commit. */
  expedite(): void {
    if (this.#timer) this.#options.clock.soon(() => this.#flush());
  }

  markHandled(itemIds: readonly string[]): void {
    this.#handled.push(...itemIds);
  }

  commit(): Promise<void> {
    return new Promise((resolve, reject) => {
      this.#options.lost.throwIfAborted();
      if (this.#stored === this.head) return resolve();
      this.#waiters.push({ seq: this.head, resolve, reject });
      this.#flush();
    });
  }

  /**
   * Stores all that waits, then `bodies`, and gives the session up. Returns their records, or undefined if a steer
   * waits: `bodies` are then dropped, and the rest is stored later.
   */
  async end(bodies: readonly EventBody[], flags: Partial<Append>): Promise<Event[] | undefined> {
    if (this.#sending || this.#segments.some(({ waiting }) => waiting)) await this.commit();
    const before = this.#segments.splice(0);
    const records = this.#number(bodies);
    this.ending = true;
    if ((await this.#send([...before, { records }], flags)) === "stored") return records;
    this.ending = false;
    this.head -= records.length;
    this.#segments.unshift(...before);
    return undefined;
  }

  #number(bodies: readonly EventBody[]): Event[] {
    this.#options.lost.throwIfAborted();
    const envelope = this.#options.envelope();
    return bodies.map((body) => ({ ...body, ...envelope, seq: ++this.head }));
  }

  #flushLater(): void {
    this.#timer ??= this.#options.clock.after(shareMs, () => this.#flush());
  }

  #flush(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
    if (this.#sending || this.#options.lost.aborted) return;
    const firstWaiting = this.#segments.findIndex(({ waiting }) => waiting);
    const ready = this.#segments.splice(0, firstWaiting < 0 ? this.#segments.length : firstWaiting);
    if (ready.length === 0) return;
    this.#send(ready, {}).then(() => {
      if (this.#waiters.length > 0) this.#flush();
      else if (this.#segments.length > 0) this.#flushLater();
    }, this.#options.onFenced);
  }

  async #send(segments: readonly Segment[], flags: Partial<Append>): Promise<AppendResults_Result> {
    const { envelope, send, onStored, onFenced, lost } = this.#options;
    const records = segments.flatMap((segment) => segment.records);
    // A checkpoint is not taken until the one before it is stored, so there is at most one.
    const { taken, flags: ofCheckpoint } = segments.find((segment) => segment.taken) ?? {};
    const { sessionId, epoch } = envelope();
    const handledItemIds = this.#handled.splice(0);
    const { files, mergedHome = false } = taken ?? {};
    const append = {
      ...noAppend,
      sessionId,
      epoch,
      records: encodeEvents(records),
      handledItemIds: [...handledItemIds, ...(ofCheckpoint?.handledItemIds ?? [])],
      hasBackground: ofCheckpoint?.hasBackground ?? false,
      files,
      mergedHome,
      ...flags,
    };
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#sending = true;
    let result: AppendResults_Result;
    try {
      result = await send(append, reachOf(records, append));
      if (result === "fenced") throw new BatonError("not_held", "The session's epoch has passed.");
    } catch (error) {
      taken?.settle(false);
      onFenced(error);
      throw lost.reason;
    } finally {
      this.#sending = false;
    }
    if (result !== "stored") {
      this.markHandled(handledItemIds);
      return result;
    }
    taken?.settle(true);
    this.#stored += records.length;
    onStored(records);
    const waiters = this.#waiters;
    this.#waiters = waiters.filter(({ seq }) => seq > this.#stored);
    for (const { seq, resolve } of waiters) if (seq <= this.#stored) resolve();
    return result;
  }

  #drop(): void {
    this.#timer?.cancel();
    for (const { taken } of this.#segments.splice(0)) taken?.settle(false);
    for (const { reject } of this.#waiters.splice(0)) reject(this.#options.lost.reason);
  }
}

const noAppend = Append.create();
