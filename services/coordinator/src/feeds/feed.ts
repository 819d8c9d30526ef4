import {
  type DeltaEvent,
  type Event,
  type EventOf,
  isUnrecognized,
  limits,
  OutputCursor,
  ReplyCursor,
  type Session,
} from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { Backlog } from "./backlog.ts";
import { Page } from "./page.ts";

/** A session's state as of one commit. */
export interface SessionNews {
  version: number;
  session: Session;
  holder: string;
}

export interface LiveEvent {
  nodeId: string;
  afterSeq: number;
  event: Event;
}

/** Live events wait for the record that they follow. More than this many means that the log is stuck. */
const maxEarlyEvents = 2000;
/** A request to resend may be lost, as may its answer. */
const askAgainMs = 1000;

/** Puts one session's records, state and live events into one order, for all its watchers here. It does no I/O. */
export class Feed {
  /** The last `seq` given to subscribers. */
  head: number;
  /** The newest state given to subscribers. The records it counts came before it. */
  shown: SessionNews;
  newest: SessionNews;
  /** The highest `seq` known to be committed. Above `head`, the rest must be read from the database. */
  committed: number;
  readonly #clock: Clock;
  /** Asks the holder for the reply and the running calls' output so far. */
  readonly #resend: (holder: string) => void;
  readonly #subscribers = new Set<Backlog<Page>>();
  readonly #reply = new ReplyCursor();
  #replySoFar: DeltaEvent[] = [];
  #early: LiveEvent[] = [];
  readonly #output = new OutputCursor();
  /** By call. */
  readonly #outputSoFar = new Map<string, EventOf<"tool_output">>();
  #asked = { seq: -1, atMs: 0 };

  constructor(news: SessionNews, clock: Clock, resend: (holder: string) => void) {
    this.#clock = clock;
    this.shown = this.newest = news;
    this.head = this.committed = news.session.head;
    this.#resend = resend;
  }

  /** Gets everything after `head`, beginning with the reply and the output so far. */
  subscribe(): Backlog<Page> {
    const backlog = new Backlog<Page>(this.#clock, limits.maxWatcherBacklogBytes);
    const soFar = [...this.#outputSoFar.values(), ...this.#replySoFar];
    if (soFar.length > 0) backlog.push(new Page(soFar), 0);
    this.#subscribers.add(backlog);
    return backlog;
  }

  unsubscribe(backlog: Backlog<Page>): void {
    this.#subscribers.delete(backlog);
  }

  /** `shown`, as an event. */
  statePage(): Page {
    return Page.ofSession(this.shown.session, this.#clock.now());
  }

  close(error: unknown): void {
    for (const backlog of this.#subscribers) backlog.close(error);
  }

  addRecords(records: readonly Event[], bytes?: Uint8Array): void {
    const fresh = records.filter(({ seq }) => seq > this.head);
    this.committed = Math.max(this.committed, records.at(-1)?.seq ?? 0);
    if (fresh[0]?.seq !== this.head + 1) return;
    const events: Event[] = [];
    for (const record of fresh) {
      events.push(...this.#reply.end(record), record);
      this.head = record.seq;
      this.#replySoFar = [];
      this.#output.note(record);
      if (record.type === "tool_result") this.#outputSoFar.delete(record.callId);
      if (this.#early.length > 0) events.push(...this.#releaseEarly());
    }
    const unchanged = fresh.length === records.length && events.length === records.length;
    this.#publish(new Page(events, unchanged ? bytes : undefined), true);
    this.#showState();
  }

  addNews(news: SessionNews): void {
    this.committed = Math.max(this.committed, news.session.head);
    if (news.version > this.newest.version) this.newest = news;
    this.#showState();
  }

  addLive(live: LiveEvent): void {
    if (live.afterSeq > this.head && live.event.type !== "progress") {
      if (this.#early.length < maxEarlyEvents) this.#early.push(live);
      return;
    }
    const event = this.#admit(live);
    if (event) this.#publish(new Page([event]), !("offset" in event && event.offset === 0));
  }

  #releaseEarly(): Event[] {
    const due = this.#early.filter(({ afterSeq }) => afterSeq <= this.head);
    this.#early = this.#early.filter(({ afterSeq }) => afterSeq > this.head);
    return due.flatMap((live) => this.#admit(live) ?? []);
  }

  #admit({ nodeId, afterSeq, event }: LiveEvent): Event | undefined {
    // A node that has lost the session may still send events until it finds out.
    if (nodeId !== this.newest.holder) return undefined;
    if (event.type === "progress") return event;
    if (afterSeq !== this.head) return undefined;
    if (isUnrecognized(event)) return event;
    if (event.type !== "text_delta" && event.type !== "thinking" && event.type !== "tool_output") return undefined;
    const fresh = event.type === "tool_output" ? this.#output.take(event) : this.#reply.take(event);
    if (fresh === "gap") {
      this.#askToResend(nodeId);
      return undefined;
    }
    if (fresh?.type === "tool_output") this.#rememberOutput(fresh);
    else if (fresh) this.#remember(fresh);
    return fresh;
  }

  #askToResend(holder: string): void {
    const atMs = this.#clock.monotonic();
    if (this.#asked.seq === this.head && atMs - this.#asked.atMs < askAgainMs) return;
    this.#asked = { seq: this.head, atMs };
    this.#resend(holder);
  }

  #rememberOutput(event: EventOf<"tool_output">): void {
    const earlier = this.#outputSoFar.get(event.callId);
    if (event.offset === undefined || (earlier?.text.length ?? 0) > 2 * limits.liveOutputBytes) return;
    this.#outputSoFar.set(event.callId, { ...event, offset: 0, text: (earlier?.text ?? "") + event.text });
  }

  #remember(delta: DeltaEvent): void {
    const last = this.#replySoFar.at(-1);
    if (last?.type === delta.type) this.#replySoFar.splice(-1, 1, { ...last, text: last.text + delta.text });
    else this.#replySoFar.push(delta);
  }

  #showState(): void {
    if (this.shown === this.newest || this.newest.session.head > this.head) return;
    this.shown = this.newest;
    this.#publish(this.statePage(), false);
  }

  /** `canWait` is false for the start of a reply and for a change of state, which watchers should see at once. */
  #publish(page: Page, canWait: boolean): void {
    for (const backlog of this.#subscribers) backlog.push(page, page.bytes.length, canWait);
  }
}
