import { isDeepStrictEqual } from "node:util";
import { Conversation } from "@baton/agent";
import { type Assignment, decodeEvents, type LogPage } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import { LRUCache } from "lru-cache";
import type { Link } from "../link/link.ts";

/** A session's log as this node has folded it. */
export interface LoadedLog {
  conversation: Conversation;
  /** Each committed record as JSON, on nodes that write snapshots. */
  recordsJson?: string[];
}

/** Idle sessions are kept so that their next turn needs no read. Sizes count about four bytes a token. */
const kept = { max: 256, maxSize: 16_000_000 };

/** This many records make a large reply. */
const manyRecords = 500;

/** The logs of sessions that were here lately. */
export class HistoryCache {
  readonly #clock: Clock;
  readonly #idle = new LRUCache<string, LoadedLog>({
    ...kept,
    sizeCalculation: ({ conversation, recordsJson }): number =>
      1 + conversation.history.tokens + (recordsJson?.length ?? 0) * 250,
  });

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** The log up to the assignment's head, reading only what this node lacks. */
  async load(
    link: Link,
    { session, epoch, records }: Assignment,
    withJson: boolean,
    signal: AbortSignal,
  ): Promise<LoadedLog> {
    const { id: sessionId = "", head = 0, hidden = [] } = session ?? {};
    const cached = this.#idle.get(sessionId);
    const wasRewound = !isDeepStrictEqual(cached?.conversation.hidden, hidden);
    const loaded = (wasRewound ? undefined : cached) ?? {
      conversation: new Conversation(hidden),
      recordsJson: withJson ? [] : undefined,
    };
    this.#idle.delete(sessionId);
    const { conversation } = loaded;
    const fold = (page: Uint8Array): void => {
      for (const record of decodeEvents(page)) {
        if (record.seq !== conversation.head + 1) continue;
        conversation.apply(record);
        loaded.recordsJson?.push(JSON.stringify(record));
      }
    };
    const read = (after: number): Promise<LogPage> => {
      const request = { holding: { sessionId, epoch }, after };
      return link.call("readLog", request, signal, { expectLarge: head - after >= manyRecords });
    };
    fold(records);
    let page = conversation.head < head ? await read(conversation.head) : undefined;
    while (page) {
      const { records, lastSeq } = page;
      // The next page is read while this one is folded.
      const next = lastSeq > 0 && lastSeq < head ? read(lastSeq) : undefined;
      [page] = await Promise.all([
        next,
        new Promise<void>((resolve) => this.#clock.soon(resolve)).then(() => fold(records)),
      ]);
    }
    if (conversation.head < head) throw new Error(`The log lacks record ${conversation.head + 1}.`);
    return loaded;
  }

  /** Only for a log all of whose records are committed. */
  keep(sessionId: string, loaded: LoadedLog): void {
    this.#idle.set(sessionId, loaded);
  }

  forget(sessionId: string): void {
    this.#idle.delete(sessionId);
  }
}
