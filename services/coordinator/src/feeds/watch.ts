import { BatonError, type Event, limits, packBySize, type Session } from "@baton/protocol";
import { wasDeleted } from "../session/create.ts";
import { readLog } from "../store/log.ts";
import type { Sql } from "../store/store.ts";
import type { Backlog } from "./backlog.ts";
import type { Feed } from "./feed.ts";
import { Page } from "./page.ts";

export interface Watch {
  sql: Sql;
  feed: Feed;
  after: number;
  signal: AbortSignal;
  /** Records that the caller has just committed, which need not be read back. */
  recent?: readonly Event[];
}

/** The session's state, then each record after `after`, once and in order, with live events between. Never ends. */
export async function* watch({ sql, feed, after, signal, recent = [] }: Watch): AsyncGenerator<Page> {
  let backlog: Backlog<Page> | undefined;
  signal.addEventListener("abort", () => backlog?.close(signal.reason));
  let shown = feed.shown;
  let cursor = after;
  const { id } = shown.session;
  const opening = recent[0]?.seq === after + 1 ? recent : [];
  cursor = opening.at(-1)?.seq ?? cursor;
  yield new Page([...feed.statePage().flat, ...opening]);
  // A watcher that falls behind loses its backlog. The loop then repeats, and reads what it missed from the log.
  for (;;) {
    while (cursor < feed.head) {
      const records = await readLog(sql, id, { after: cursor, through: feed.head });
      cursor = records.at(-1)?.seq ?? 0;
      if (cursor === 0) throw wasDeleted(id);
      yield new Page(records);
    }
    signal.throwIfAborted();
    backlog = feed.subscribe();
    try {
      if (shown !== feed.shown) yield feed.statePage();
      for (let pages = await backlog.take(); pages; pages = await backlog.take()) {
        for (const page of packBySize(pages, ({ bytes }) => bytes.length, limits.pageBytes).map(Page.join)) {
          yield page.filter(({ seq }) => seq === 0 || seq > cursor);
          cursor = Math.max(cursor, page.flat.findLast(({ seq }) => seq > 0)?.seq ?? 0);
        }
      }
      shown = { ...shown };
    } finally {
      feed.unsubscribe(backlog);
    }
  }
}

/** Tells whether a stream has given the newest state it knows, and every record that this state counts. */
class Progress {
  session?: Session;
  cursor: number;

  constructor(after: number) {
    this.cursor = after;
  }

  note(event: Event): void {
    if (event.type === "session_updated") this.session = event.session;
    this.cursor = Math.max(this.cursor, event.seq);
  }

  /** The state, if the stream has caught up with it and holds nothing later. */
  current(feed: Feed): Session | undefined {
    return this.session && this.cursor >= feed.committed && this.session === feed.newest.session
      ? this.session
      : undefined;
  }
}

export async function* watchUntilIdle(options: Watch): AsyncGenerator<Page> {
  const progress = new Progress(options.after);
  for await (const page of watch(options)) {
    for (const event of page.flat) progress.note(event);
    yield page;
    if (progress.current(options.feed)?.state === "idle") return;
  }
}

/** Only the turn that answers one prompt, without the records up to `seen`. `after` is from the prompt's receipt. */
export async function* watchTurn(options: Watch, itemId: string, seen: number): AsyncGenerator<Page> {
  const progress = new Progress(options.after);
  let phase: "before" | "during" | "after" = "before";
  const belongs = (event: Event): boolean => {
    progress.note(event);
    if (phase === "before" && event.type === "user_message" && event.itemId === itemId) phase = "during";
    if (phase === "after") return false;
    if (event.type === "session_updated") return true;
    if (phase === "before") return false;
    if (event.type === "done") phase = "after";
    return event.seq === 0 || event.seq > seen;
  };
  for await (const page of watch(options)) {
    const kept = page.filter(belongs);
    if (kept.flat.length > 0) yield kept;
    if ((phase as string) === "after") return;
    const queue = progress.current(options.feed)?.queue;
    if (phase === "before" && queue && !queue.some(({ id }) => id === itemId)) {
      throw new BatonError("conflict", "The prompt was removed from the queue before its turn.");
    }
  }
}
