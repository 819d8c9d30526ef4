import { type Event, fromWireEvents, hasCode, isHidden, limits, type Session } from "@baton/protocol";
import { Transcript, type TranscriptItem } from "@baton/transcript";
import delay from "delay";
import pLimit from "p-limit";
import { useEffect, useMemo } from "react";
import { createStore, useStore } from "zustand";
import { attempt, client, explain } from "./client.ts";
import { coalesce } from "./coalesce.ts";

const reopenMs = 1000;
/** For records that are read and not drawn. */
const bulkPageRecords = 10 * limits.webPageRecords;

export interface LogView extends Pick<Transcript, "session" | "tasks" | "draft" | "progress" | "head"> {
  /** The end of the log, without gaps. */
  records: readonly Event[];
  /** Those from `shownFrom` on. */
  items: readonly TranscriptItem[];
  shownFrom: number;
  connected: boolean;
  failure?: string;
}

/** A session as one window sees it: the end of its log, more of it on demand, and what happens live. */
export class SessionLog {
  readonly id: string;
  #transcript = new Transcript();
  #records: Event[] = [];
  #shownFrom = 1;
  #itemsChanged = false;
  readonly #oneAtATime = pLimit(1);
  readonly store = createStore<LogView>(() => {
    const { tasks, draft, head } = this.#transcript;
    return { records: [], items: [], tasks, draft, head, shownFrom: 1, connected: true };
  });

  constructor(id: string) {
    this.id = id;
  }

  async follow(signal: AbortSignal): Promise<void> {
    const onConnection = (error?: Error): void => this.store.setState({ connected: !error });
    const publishSoon = coalesce(() => this.#publish(), limits.webRedrawMs);
    while (!signal.aborted) {
      try {
        if (!this.#transcript.session) await this.#open(await client.api.sessions.get({ sessionId: this.id }));
        onConnection();
        void this.#findTasks(signal);
        for await (const event of client.watch(this.id, { after: this.#transcript.head, signal, onConnection })) {
          if (event.seq > this.#transcript.head) this.#records.push(event);
          this.#itemsChanged ||= event.seq > 0 || event.type === "tool_output";
          this.#transcript.apply(event);
          publishSoon();
          // A rewind may take out all that is shown.
          if (event.type === "session_updated" && isHidden(event.session?.hidden ?? [], this.#shownFrom - 1))
            void this.showEarlier();
        }
      } catch (error) {
        if (signal.aborted) return;
        if (!hasCode(error, "unavailable")) return this.store.setState({ failure: explain(error) });
        onConnection(error);
      }
      await delay(reopenMs);
    }
  }

  /** Reads backwards until `enough` holds of the oldest record read, or the log begins. */
  async readBack(enough: (oldest: Event) => boolean, pageRecords = bulkPageRecords): Promise<void> {
    const readPage = async (): Promise<boolean> => {
      const [oldest] = this.#records;
      if (!oldest || oldest.seq === 1 || enough(oldest)) return false;
      const page = await this.#pageBefore(oldest.seq, pageRecords);
      this.#prepend(page);
      return page.length > 0;
    };
    // Concurrent readers alternate page by page, so that none waits for another to finish.
    for (let more = true; more; ) more = await this.#oneAtATime(readPage);
    this.#publish();
  }

  async showEarlier(): Promise<void> {
    const rewound = this.#transcript.session?.hidden.find((range) => isHidden([range], this.#shownFrom - 1));
    const from = Math.max(1, (rewound?.after ?? this.#shownFrom) - limits.webPageRecords);
    await attempt(this.readBack(({ seq }) => seq <= from, limits.webPageRecords));
    this.#shownFrom = Math.min(this.#shownFrom, Math.max(from, this.#records[0]?.seq ?? 1));
    this.#itemsChanged = true;
    this.#publish();
  }

  async #open(session: Session): Promise<void> {
    let records: Event[] = [];
    // Calls that are still open follow the last reply, so the records must reach back to it.
    for (let before = session.head + 1; before > 1; before = records[0]?.seq ?? 0) {
      const page = await this.#pageBefore(before, limits.webPageRecords);
      records = [...page, ...records];
      if (page.length === 0 || page.some(({ type }) => type === "assistant_message")) break;
    }
    // A row that is closed and opened again asks twice.
    if (this.#transcript.session) return;
    this.#transcript.session = session;
    this.#shownFrom = records[0]?.seq ?? 1;
    this.#prepend(records);
    this.#publish();
  }

  async #findTasks(signal: AbortSignal): Promise<void> {
    const horizon = this.#transcript.head - limits.webTaskLookBackRecords;
    const found = (): boolean => this.#records.some(({ type }) => type === "tasks_updated");
    await this.readBack(({ seq }) => signal.aborted || seq <= horizon || found()).catch(explain);
  }

  async #pageBefore(before: number, count: number): Promise<Event[]> {
    const page = await client.api.sessions.read({ sessionId: this.id, before, after: Math.max(0, before - 1 - count) });
    return fromWireEvents(page.events);
  }

  /** Folds everything again, which joins a call on one page to its result on the next, and keeps what was live. */
  #prepend(page: Event[]): void {
    const { session, draft, progress, items } = this.#transcript;
    const transcript = new Transcript();
    this.#records = [...page, ...this.#records];
    for (const record of this.#records) transcript.apply(record);
    for (const item of items) {
      if (item.type === "call" && item.liveOutput) {
        transcript.apply({ ...item, type: "tool_output", seq: 0, text: item.liveOutput });
      }
    }
    this.#transcript = Object.assign(transcript, { session, draft, progress });
    this.#itemsChanged = true;
  }

  #publish(): void {
    const { session, tasks, draft, progress, head, items } = this.#transcript;
    const shownFrom = this.#shownFrom;
    const changed = this.#itemsChanged && {
      items: items.filter(({ seq }) => seq >= shownFrom),
      records: [...this.#records],
    };
    this.#itemsChanged = false;
    this.store.setState({ session, tasks, draft, progress, head, shownFrom, ...changed });
  }
}

/** Follows the session while the component is mounted and `active`. */
export function useSessionLog(id: string, active = true): SessionLog {
  const log = useMemo(() => new SessionLog(id), [id]);
  useEffect(() => {
    const controller = new AbortController();
    if (active) void log.follow(controller.signal);
    return (): void => controller.abort();
  }, [log, active]);
  return log;
}

export function useLog<Part>(log: SessionLog, select: (view: LogView) => Part): Part {
  return useStore(log.store, select);
}
