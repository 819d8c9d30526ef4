import { type Audience, BatonError, type Event, type Session, type SessionChanges } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { everyone, isListedFor, noSuchSession } from "../session/access.ts";
import { wasDeleted } from "../session/create.ts";
import { holderOf, type Loaded, viewOf } from "../session/state.ts";
import { Batcher } from "../store/batcher.ts";
import { readLog } from "../store/log.ts";
import { readHeads, readSessions } from "../store/sessions.ts";
import type { Store } from "../store/store.ts";
import { Backlog } from "./backlog.ts";
import { Feed, type LiveEvent, type SessionNews } from "./feed.ts";
import { type Connection, Sightings } from "./sightings.ts";

/** What a commit did to one session. Any part may be missing: the feed then reads it. */
export interface Committed {
  sessionId: string;
  head: number;
  records?: readonly Event[];
  bytes?: Uint8Array;
  /** 0 if only the log grew. */
  version: number;
  news?: SessionNews;
  deleted?: boolean;
  /** Users whose lists it may have left. */
  unlistedFor?: string[];
}

interface Entry {
  feed: Feed;
  /** One for each watcher. */
  connections: (Connection | undefined)[];
  catchingUp: boolean;
}

export function newsOf(loaded: Loaded): SessionNews {
  return { version: loaded.session.version, session: viewOf(loaded), holder: holderOf(loaded.session) ?? "" };
}

const maxListBacklog = 10_000;

/** The feeds of the sessions watched through this coordinator. Messages update them, and the database fills any gap. */
export class Feeds {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #resend: (holder: string, sessionId: string) => void;
  readonly #onError: (error: unknown) => void;
  readonly #entries = new Map<string, Entry>();
  readonly #sightings = new Sightings();
  /** Each with the id of its user. */
  readonly #listWatchers = new Map<Backlog<Session | string>, string>();
  readonly #reader: Batcher<string, SessionNews | undefined>;

  constructor(
    store: Store,
    clock: Clock,
    resend: (holder: string, sessionId: string) => void,
    onError: (error: unknown) => void,
  ) {
    this.#store = store;
    this.#clock = clock;
    this.#resend = resend;
    this.#onError = onError;
    this.#reader = new Batcher(
      clock,
      async (ids) => {
        const found = new Map((await readSessions(store.sql, ids)).map((loaded) => [loaded.session.id, loaded]));
        return ids.map((id) => found.get(id)).map((loaded) => loaded && newsOf(loaded));
      },
      500,
    );
  }

  isWatched(sessionId: string): boolean {
    return this.#entries.has(sessionId);
  }

  audienceOf(ids: readonly string[]): Audience {
    for (const id of ids) {
      const entry = this.#entries.get(id);
      for (const connection of entry?.connections ?? [])
        this.#sightings.noteSent(id, entry?.feed.head ?? 0, connection);
    }
    return { watchedIds: ids.filter((id) => this.isWatched(id)), ...this.#sightings.of(ids) };
  }

  /** Whether anyone here would hear of a change to the session. */
  isWanted(sessionId: string): boolean {
    return this.#entries.has(sessionId) || this.#listWatchers.size > 0;
  }

  /**
   * Returns the session's feed, which the caller must `close`. `known` saves reading the session. `justAssigned` says
   * that no holder has written since `known`.
   */
  async open(id: string, connection?: Connection, known?: SessionNews, justAssigned = false): Promise<Feed> {
    const news = known ?? (await this.#reader.add(id));
    if (!news) throw noSuchSession(id);
    let entry = this.#entries.get(id);
    if (!entry) {
      entry = {
        feed: new Feed(news, this.#clock, (holder) => this.#resend(holder, id)),
        connections: [],
        catchingUp: false,
      };
      this.#entries.set(id, entry);
      // A commit between the read and now had no feed to wake, and a reply may be under way.
      if (!justAssigned) this.#refresh(id);
      if (!justAssigned && news.holder) this.#resend(news.holder, id);
    }
    entry.connections.push(connection);
    entry.feed.addNews(news);
    this.#catchUp(id, entry);
    return entry.feed;
  }

  close(id: string, connection?: Connection): void {
    const entry = this.#entries.get(id);
    if (!entry) return;
    this.#sightings.noteSent(id, entry.feed.head, connection);
    entry.connections.splice(entry.connections.indexOf(connection), 1);
    if (entry.connections.length === 0) this.#entries.delete(id);
  }

  commit({ sessionId: id, head, records, bytes, version, news, deleted, unlistedFor = [] }: Committed): void {
    if (unlistedFor.length > 0)
      this.#tellLists(id, (userId) => unlistedFor.includes(userId) || unlistedFor.includes(everyone));
    if (news) this.#list(news.session);
    const entry = this.#entries.get(id);
    if (version > (entry?.feed.newest.version ?? 0) && !news && this.isWanted(id)) this.#refresh(id, true);
    if (!entry) return;
    const { feed } = entry;
    if (deleted) feed.close(wasDeleted(id));
    if (news) feed.addNews(news);
    if (records) feed.addRecords(records, bytes);
    feed.committed = Math.max(feed.committed, head);
    this.#catchUp(id, entry);
  }

  live(live: LiveEvent): void {
    this.#entries.get(live.event.sessionId)?.feed.addLive(live);
  }

  /** Finds commits whose announcement was lost. */
  async poll(): Promise<void> {
    const ids = [...this.#entries.keys()];
    if (ids.length === 0) return;
    const rows = new Map((await readHeads(this.#store.sql, ids)).map((row) => [row.id, row]));
    for (const sessionId of ids) {
      const row = rows.get(sessionId);
      if (row) this.commit({ sessionId, head: row.head, version: row.version });
      else this.#entries.get(sessionId)?.feed.close(wasDeleted(sessionId));
    }
  }

  /** Ends the watchers of lists after announcements were lost. They have no cursor, so they must list again. */
  interruptLists(): void {
    for (const backlog of this.#listWatchers.keys()) backlog.close();
  }

  async *watchList(userId: string, signal: AbortSignal): AsyncGenerator<SessionChanges> {
    const backlog = new Backlog<Session | string>(this.#clock, maxListBacklog);
    signal.addEventListener("abort", () => backlog.close(signal.reason));
    this.#listWatchers.set(backlog, userId);
    try {
      for (let changes: (Session | string)[] | undefined = []; changes; changes = await backlog.take()) {
        const byId = new Map(changes.map((change) => [typeof change === "string" ? change : change.id, change]));
        const newest = [...byId.values()];
        yield {
          sessions: newest.filter((change) => typeof change !== "string"),
          deletedIds: newest.filter((change) => typeof change === "string"),
        };
      }
      throw new BatonError("unavailable", "Some changes to the list were missed. List again.");
    } finally {
      this.#listWatchers.delete(backlog);
    }
  }

  #list(session: Session): void {
    if (!session.parentId) this.#tellLists(session, (userId) => isListedFor(userId, session));
  }

  #tellLists(change: Session | string, concerns: (userId: string) => boolean): void {
    for (const [backlog, userId] of this.#listWatchers) if (concerns(userId)) backlog.push(change, 1);
  }

  #refresh(id: string, changed = false): void {
    const apply = (news?: SessionNews): void => {
      const entry = this.#entries.get(id);
      if (news && changed) this.#list(news.session);
      if (!news || !entry) return;
      entry.feed.addNews(news);
      this.#catchUp(id, entry);
    };
    this.#reader.add(id).then(apply, this.#onError);
  }

  #catchUp(id: string, entry: Entry): void {
    const { feed } = entry;
    if (entry.catchingUp || feed.committed <= feed.head) return;
    entry.catchingUp = true;
    const read = async (): Promise<void> => {
      try {
        while (feed.committed > feed.head && entry.connections.length > 0) {
          const after = feed.head;
          feed.addRecords(await readLog(this.#store.sql, id, { after }));
          // Reading again at once would give the same. The next poll tries again.
          if (feed.head === after) return;
        }
      } finally {
        entry.catchingUp = false;
      }
    };
    read().catch(this.#onError);
  }
}
