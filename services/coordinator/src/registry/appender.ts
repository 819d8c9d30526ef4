import { type Append, type AppendResults_Result, BatonError, reachOf } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import type { Logger } from "pino";
import { checkBlobs } from "../blobs/checks.ts";
import { accept, type Incoming, imageHashes, readAppend, screen, showsProgress } from "../session/accept.ts";
import { checkChanges } from "../session/checks.ts";
import type { Chunk } from "../session/edit.ts";
import { takeFromHolder } from "../session/placement/assign.ts";
import { holdsSlot, isHeldBy } from "../session/state.ts";
import { workspaceOwner } from "../session/transaction.ts";
import { Batcher } from "../store/batcher.ts";
import { appendChunks, type FencedChunk } from "../store/log.ts";
import { isDiskFull, isTransient, type Store } from "../store/store.ts";
import { requireBlobs, type SqlTransaction, type Transactor } from "./transactor.ts";

interface Options {
  store: Store;
  transactor: Transactor;
  clock: Clock;
  log: Logger;
  /** Called with what the one-statement path has committed. */
  onCommit(chunks: Chunk[]): void;
}

async function decide(tx: SqlTransaction, append: Incoming): Promise<AppendResults_Result> {
  const edit = tx.sessions.get(append.sessionId);
  if (!edit || edit.effects.deleted) return "fenced";
  const verdict = screen(edit, append, tx);
  if (verdict === "broken") throw new BatonError("invalid", "The append does not follow from the log.");
  if (verdict) return verdict;
  const owner = workspaceOwner(edit, tx);
  checkBlobs(append.blobs);
  if (append.changes) checkChanges(append.changes);
  owner.effects.blobs.push(...append.blobs);
  await requireBlobs(tx, owner, append.changes?.changed.flatMap(({ chunks }) => chunks) ?? []);
  await requireBlobs(tx, edit, imageHashes(append.records));
  accept(edit, append, tx);
  return "stored";
}

/** Stores holders' appends, each by the cheapest path that can do all it asks. */
export class Appender {
  readonly #options: Options;
  readonly #plain: Batcher<FencedChunk, boolean>;

  constructor(options: Options) {
    this.#options = options;
    this.#plain = new Batcher(
      options.clock,
      async (chunks) => {
        const stored = await appendChunks(options.store.sql, chunks);
        // The holders are answered first, since their sessions wait for it.
        options.clock.soon(() => options.onCommit(chunks.filter((_, index) => stored[index])));
        return stored;
      },
      1000,
    );
  }

  async append(nodeId: string, append: Append): Promise<AppendResults_Result> {
    if (isDiskFull(this.#options.store)) return "retry";
    try {
      const incoming = readAppend(nodeId, append);
      if (!incoming) throw new BatonError("invalid", "The holder gave up, or its records are malformed.");
      return await this.#store(incoming);
    } catch (error) {
      if (isTransient(error)) return "retry";
      this.#options.log.error({ err: error, sessionId: append.sessionId }, "An append can't be stored");
      return this.#recover(nodeId, append).catch(() => "retry" as const);
    }
  }

  async #store(append: Incoming): Promise<AppendResults_Result> {
    const { transactor } = this.#options;
    const { sessionId, nodeId: holder, epoch, records, bytes } = append;
    const reach = reachOf(records, append);
    // The cheaper paths serve only a session that waits for nobody. The last one also says why they refused.
    if (
      reach === "log" &&
      (await this.#plain.add({ sessionId, holder, epoch, records, bytes, progress: showsProgress(records) }))
    ) {
      return "stored";
    }
    const ids = [sessionId];
    if (reach === "files") {
      const result = await transactor.store({
        ids,
        decide(tx) {
          const edit = tx.sessions.get(sessionId);
          return edit && holdsSlot(edit.session) && !edit.session.location.moveTo ? decide(tx, append) : undefined;
        },
      });
      if (result) return result;
    }
    return transactor.change({ ids, decide: (tx) => decide(tx, append) });
  }

  /** The holder's state has parted from the log, so it is treated as lost. The recovery cap bounds this. */
  #recover(nodeId: string, { sessionId, epoch }: Append): Promise<AppendResults_Result> {
    return this.#options.transactor.change({
      ids: /^\w+$/.test(sessionId) ? [sessionId] : [],
      decide(tx) {
        const edit = tx.sessions.get(sessionId);
        if (edit && isHeldBy(edit.session, nodeId, epoch)) takeFromHolder(edit, tx.nowMs);
        return "fenced" as const;
      },
    });
  }
}
