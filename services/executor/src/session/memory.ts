import { Conversation } from "@baton/agent";
import { type Assignment, decodeEvents, type Event, fromWireEvents } from "@baton/protocol";
import { LRUCache } from "lru-cache";
import type { Link } from "../link/link.ts";

/** A session's log as this node has folded it. */
export interface Memory {
  conversation: Conversation;
  /** Each committed record as JSON, on nodes that write snapshots. */
  recordsJson?: string[];
}

/** Idle sessions are kept so that their next turn needs no read. Sizes count about four bytes a token. */
const kept = { max: 256, maxSize: 16_000_000 };

export class Memories {
  readonly #idle = new LRUCache<string, Memory>({
    ...kept,
    sizeCalculation: ({ conversation, recordsJson }): number =>
      1 + conversation.history.tokens + (recordsJson?.length ?? 0) * 250,
  });

  /** The log up to the assignment's head, reading only what this node lacks. */
  async load(
    link: Link,
    { session, epoch, records }: Assignment,
    withJson: boolean,
    signal: AbortSignal,
  ): Promise<Memory> {
    const { id: sessionId = "", head = 0 } = session ?? {};
    const memory = this.#idle.get(sessionId) ?? {
      conversation: new Conversation(),
      recordsJson: withJson ? [] : undefined,
    };
    this.#idle.delete(sessionId);
    const { conversation } = memory;
    const fold = (page: readonly Event[]): void => {
      for (const record of page) {
        if (record.seq !== conversation.head + 1) continue;
        conversation.apply(record);
        memory.recordsJson?.push(JSON.stringify(record));
      }
    };
    fold(decodeEvents(records));
    while (conversation.head < head) {
      const after = conversation.head;
      fold(fromWireEvents((await link.call("readLog", { holding: { sessionId, epoch }, after }, signal)).events));
      if (conversation.head === after)
        throw new Error(`Record ${after + 1} is of a kind that this node's version can't read.`);
    }
    return memory;
  }

  /** Only for a memory all of whose records are committed. */
  keep(sessionId: string, memory: Memory): void {
    this.#idle.set(sessionId, memory);
  }

  forget(sessionId: string): void {
    this.#idle.delete(sessionId);
  }
}
