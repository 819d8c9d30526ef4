import { isDeepStrictEqual } from "node:util";
import { Conversation } from "@baton/agent";
import { type Assignment, decodeEvents, type Event, type LogPage } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { LRUCache } from "lru-cache";
import type { Link } from "../link/link.ts";
import type { SessionSnapshot, Snapshots } from "../snapshots/snapshots.ts";

/** A session's log as this node has folded it. */
export interface LoadedLog {
  conversation: Conversation;
  snapshot?: SessionSnapshot;
}

interface Source {
  link: Link;
  clock: Clock;
  snapshots?: Snapshots;
}

/** Idle sessions are kept so that their next turn needs no read. Sizes count about four bytes a token. */
const kept = { max: 256, maxSize: 16_000_000 };

/** This many records make a large reply. */
const manyRecords = 500;

/** The log from `after` to `through`, in pages that may begin earlier. Each is read while the one before is used. */
export async function* readLog(
  { link, clock }: Source,
  { session, epoch }: Assignment,
  after: number,
  through: number,
  signal: AbortSignal,
): AsyncGenerator<Event[]> {
  const read = (after: number): Promise<LogPage> | undefined => {
    if (after >= through) return undefined;
    const request = { holding: { sessionId: session?.id ?? "", epoch }, after };
    const page = link.call("readLog", request, signal, { expectLarge: through - after >= manyRecords });
    // It may fail before it is awaited.
    page.catch(() => {});
    return page;
  };
  for (let next = read(after); next; ) {
    const { records, lastSeq }: LogPage = await next;
    next = lastSeq > 0 ? read(lastSeq) : undefined;
    // Yields, so that the request is sent before this page is decoded.
    await new Promise<void>((resolve) => clock.soon(resolve));
    yield decodeEvents(records);
  }
}

/** The logs of sessions that were here lately. */
export class HistoryCache {
  readonly #idle = new LRUCache<string, LoadedLog>({
    ...kept,
    // A log larger than the cache is still kept, alone: it costs the most to read again.
    sizeCalculation: ({ conversation }): number => Math.min(1 + conversation.history.tokens, kept.maxSize),
    dispose: ({ snapshot }, _, reason): void => void (reason === "delete" || snapshot?.release()),
  });

  /** The log up to the assignment's head, reading only what this node lacks. */
  async load(source: Source, assignment: Assignment, signal: AbortSignal): Promise<LoadedLog> {
    const { id: sessionId = "", head = 0, parentId, hidden = [] } = assignment.session ?? {};
    const cached = this.#idle.get(sessionId);
    // After a rewind the log is folded afresh. The snapshot holds all of it either way.
    const isCurrent = cached && isDeepStrictEqual(cached.conversation.hidden, hidden);
    const loaded = isCurrent ? cached : { conversation: new Conversation(hidden), snapshot: cached?.snapshot };
    this.#idle.delete(sessionId);
    const { conversation } = loaded;
    const snapshots = !parentId && source.snapshots?.isAutomatic ? source.snapshots : undefined;
    if (snapshots && !loaded.snapshot?.isUsable) {
      loaded.snapshot?.release();
      loaded.snapshot = snapshots.start(sessionId);
    }
    const snapshot = snapshots && loaded.snapshot;
    const take = (records: Event[]): Promise<void> | undefined => {
      for (const record of records) if (record.seq === conversation.head + 1) conversation.apply(record);
      return snapshot?.add(records);
    };
    try {
      await take(decodeEvents(assignment.records));
      const after = Math.min(conversation.head, snapshot?.head ?? head);
      for await (const records of readLog(source, assignment, after, head, signal)) await take(records);
      if (conversation.head < head) throw new Error(`The log lacks record ${conversation.head + 1}.`);
      return loaded;
    } catch (error) {
      loaded.snapshot?.release();
      throw error;
    }
  }

  /** Every record of `loaded` must be stored. */
  keep(sessionId: string, loaded: LoadedLog): void {
    this.#idle.set(sessionId, loaded);
  }

  forget(sessionId: string): void {
    this.#idle.get(sessionId)?.snapshot?.release();
    this.#idle.delete(sessionId);
  }
}
