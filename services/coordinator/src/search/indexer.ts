import { type Event, isHidden, limits } from "@baton/protocol";
import pLimit from "p-limit";
import { hiddenAt } from "../session/rewinds.ts";
import { headOf, rewindsOf } from "../session/state.ts";
import { readLogsAfter } from "../store/log-batches.ts";
import {
  type Indexed,
  isAnyRunning,
  type Part,
  readUnindexed,
  saveIndexed,
  type Unindexed,
} from "../store/search/indexing.ts";
import { isDiskFull, type Store } from "../store/store.ts";
import { textOf } from "./passages.ts";
import { endingsOf, wordsOf } from "./words.ts";

/** Where to go on from. After a rewind that is the start, since words can't be taken out one by one. */
function startOf({ session, cursor, lastPart }: Unindexed): { through: number; part: Part } {
  if (cursor?.rewinds === rewindsOf(session).length && lastPart) return { through: cursor.through, part: lastPart };
  return { through: 0, part: { number: 0, places: new Map() } };
}

/** Adds the words of the session's next records to its last part, and begins a new part when that is full. */
function extend(unindexed: Unindexed, records: readonly Event[]): Indexed {
  const { session, title, cursor } = unindexed;
  const start = startOf(unindexed);
  const hidden = hiddenAt(rewindsOf(session), headOf(session));
  const known = records.filter(({ seq }) => seq <= session.log.head);
  let { part } = start;
  const parts = [part];
  let isChanged = start.through === 0 || title !== cursor?.title;
  for (const record of known) {
    for (const word of isHidden(hidden, record.seq) ? [] : wordsOf(textOf(record))) {
      if (part.places.has(word)) continue;
      if (part.places.size >= limits.search.partWords) {
        part = { number: part.number + 1, places: new Map() };
        parts.push(part);
      }
      part.places.set(word, record.seq);
      isChanged = true;
    }
  }
  const through = known.at(-1)?.seq ?? start.through;
  return {
    ...unindexed,
    through,
    lastPartNumber: part.number,
    parts: isChanged ? parts : [],
    titleWords: endingsOf(title),
  };
}

/** Keeps the search index up with the logs, outside every turn's path. Any number of coordinators may do so at once. */
export class Indexer {
  readonly #store: Store;
  readonly #oneAtATime = pLimit(1);
  #isStopped = false;

  constructor(store: Store) {
    this.#store = store;
  }

  /** The job. While turns are running it takes one batch at a time, so that a backlog doesn't compete with them. */
  async run(): Promise<void> {
    while ((await this.#pass(limits.search.batch, limits.search.runningMs)) && !(await isAnyRunning(this.#store.sql)));
  }

  /** Before a search: indexes what has just been written. False if more is waiting than a search should wait for. */
  async catchUp(): Promise<boolean> {
    for (let pass = 0; pass < limits.search.catchUpPasses; pass++)
      if (!(await this.#pass(limits.search.catchUpBatch, 0))) return true;
    return false;
  }

  stop(): void {
    this.#isStopped = true;
  }

  /** Indexes the most recently active sessions that need it. Says whether more may be waiting. */
  #pass(count: number, runningMs: number): Promise<boolean> {
    return this.#oneAtATime(async () => {
      const store = this.#store;
      const due = this.#isStopped || isDiskFull(store) ? [] : await readUnindexed(store.sql, count, runningMs);
      if (due.length === 0) return false;
      const logs = await readLogsAfter(
        store.sql,
        due.map((each) => [each.session.id, startOf(each).through]),
      );
      // A session that the read had no room for is left as it is.
      const indexed = due
        .map((each, place) => extend(each, logs[place] ?? []))
        .filter(({ session, through }, place) => through === session.log.head || logs[place]?.length);
      const finished = await saveIndexed(store, indexed);
      return indexed.length > 0 && (due.length === count || finished < due.length);
    });
  }
}
