import { type Append, type AppendResults_Result, BatonError, hasCode, reachOf } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import type { Logger } from "pino";
import { accept, type Incoming, imageHashes, isRoutine, readAppend, screen, showsProgress } from "../session/accept.ts";
import type { Chunk } from "../session/edit.ts";
import { changeFiles, type InlinePack } from "../session/files.ts";
import { takeFromHolder } from "../session/placement/assign.ts";
import { holdsSlot, isHeldBy } from "../session/state.ts";
import { workspaceOwner } from "../session/transaction.ts";
import { scopeOf } from "../storage/content.ts";
import { requireUnexpired, type Storage } from "../storage/storage.ts";
import { appendChunks, type FencedChunk, type RoutineCheckpoint } from "../store/appends.ts";
import { Batcher } from "../store/batcher.ts";
import { isDiskFull, isTransient, type Store } from "../store/store.ts";
import type { Budgets } from "./budgets.ts";
import type { SqlTransaction, Transactor } from "./transactor.ts";

interface Options {
  store: Store;
  storage: Storage;
  transactor: Transactor;
  budgets: Budgets;
  clock: Clock;
  log: Logger;
  /** Called with what the one-statement path has committed. */
  onCommit(chunks: Chunk[]): void;
}

/** An append's files, as far as they can be judged before its session is locked. */
type CheckedFiles = { pack: InlinePack | undefined; expiresAtMs: number } | { fault: BatonError };

/**
 * Checks the content that an append names. That may read packs, so it comes before the transaction. A fault is held
 * back until the append is known to be neither stale nor a repeat.
 */
async function checkFiles(storage: Storage, { sessionId, records, files }: Incoming): Promise<CheckedFiles> {
  try {
    const expiresAtMs = storage.expiryOfChecks();
    await storage.content.require(scopeOf(sessionId), imageHashes(records), { attach: true });
    return { pack: files && (await storage.trees.check(files)), expiresAtMs };
  } catch (cause) {
    if (isTransient(cause)) throw cause;
    return {
      fault: cause instanceof BatonError ? cause : new BatonError("invalid", "Its files can't be read.", { cause }),
    };
  }
}

function decide(tx: SqlTransaction, append: Incoming, files: CheckedFiles): AppendResults_Result {
  const edit = tx.sessions.get(append.sessionId);
  if (!edit || edit.effects.deleted) return "fenced";
  const verdict = screen(edit, append, tx);
  if (verdict === "broken") throw new BatonError("invalid", "The append does not follow from the log.");
  if (verdict) return verdict;
  if ("fault" in files) throw files.fault;
  requireUnexpired(files.expiresAtMs, tx.nowMs);
  if (files.pack) changeFiles(workspaceOwner(edit, tx), { kind: "pack", ...files.pack });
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
      return await (this.#options.budgets.isOn ? this.#chargeAndStore(incoming) : this.#store(incoming));
    } catch (error) {
      if (isTransient(error) || hasCode(error, "unavailable")) return "retry";
      this.#options.log.error({ err: error, sessionId: append.sessionId }, "An append can't be stored");
      return this.#recover(nodeId, append).catch(() => "retry" as const);
    }
  }

  async #chargeAndStore(append: Incoming): Promise<AppendResults_Result> {
    const refund = await this.#options.budgets.chargeAppend(append);
    let result: AppendResults_Result | undefined;
    try {
      result = await this.#store(append);
      return result;
    } finally {
      if (result !== "stored") await refund?.();
    }
  }

  async #store(append: Incoming): Promise<AppendResults_Result> {
    const { transactor, storage } = this.#options;
    const { sessionId } = append;
    const reach = reachOf(append.records, append);
    // The cheaper paths take only a session that waits for no person or subagent. The full path takes the rest, and gives any refusal.
    if (reach === "log" && (await this.#storeInOneStatement(append))) return "stored";
    const ids = [sessionId];
    const files = await checkFiles(storage, append);
    if (reach === "files" && isRoutine(append) && !("fault" in files)) {
      const trees = append.files?.trees.filter(({ base, root }) => root !== base);
      if (await this.#storeInOneStatement(append, trees && { ...files, trees })) return "stored";
    }
    if (reach === "files") {
      const result = await transactor.store({
        ids,
        decide(tx) {
          const edit = tx.sessions.get(sessionId);
          return edit && holdsSlot(edit.session) && !edit.session.location.moveTo
            ? decide(tx, append, files)
            : undefined;
        },
      });
      if (result) return result;
    }
    return transactor.change({ ids, decide: (tx) => decide(tx, append, files) });
  }

  #storeInOneStatement(append: Incoming, checkpoint?: RoutineCheckpoint): Promise<boolean> {
    const { sessionId, nodeId: holder, epoch, records, bytes } = append;
    return this.#plain.add({ sessionId, holder, epoch, records, bytes, progress: showsProgress(records), checkpoint });
  }

  /** Takes the session from a holder whose append can never be stored. The recovery cap bounds how often. */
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
