import type { Config } from "@baton/config";
import { BatonError, type Event, Receipt } from "@baton/protocol";
import { Draft } from "../session/draft.ts";
import { settleAll } from "../session/placement/settle.ts";
import type { Scene } from "../session/scene.ts";
import { findMissingBlob, saveFiles } from "../store/files.ts";
import { readLog, saveChunks } from "../store/log.ts";
import { readNodes } from "../store/nodes.ts";
import {
  deleteSessions,
  lockSessions,
  readDeleted,
  readReceipts,
  readRules,
  saveInboxes,
  saveReceipts,
  saveRules,
  saveSessions,
  toLoaded,
} from "../store/sessions.ts";
import { lockPlacement, type Query, type Sql, type Store } from "../store/store.ts";
import { readLineFronts } from "../store/waiting.ts";
import { Batcher } from "./batcher.ts";

export interface Transaction extends Scene {
  sql: Sql;
  /** Stored receipts of the keys that the changes named. */
  receipts: Map<string, Receipt>;
  deletedIds: Set<string>;
}

export interface Change<Result> {
  /** The sessions to lock. Their parents and active subagents come with them. */
  ids: string[];
  /** An idempotency key of the first, whose receipt to load. */
  key?: string;
  /** Edits drafts. If it throws a `BatonError` it must have edited nothing; the rest of the batch goes on. */
  decide(tx: Transaction): Result | Promise<Result>;
}

type Outcome = { result: unknown } | { refusal: BatonError };

interface Options {
  store: Store;
  config: Config;
  adviseOnModel: Scene["adviseOnModel"];
  /** Called after each commit, before any caller hears of it. */
  onCommit(scene: Scene): void;
}

const maxBatch = 256;

/** Applies changes to sessions: many in one transaction, which locks, decides in memory, and writes what differs. */
export class Transactor {
  readonly #options: Options;
  readonly #placing = new Batcher((changes: Change<unknown>[]) => this.#apply(changes, true), maxBatch);
  readonly #storing = new Batcher((changes: Change<unknown>[]) => this.#apply(changes, false), maxBatch);
  #lastMs = 0;

  constructor(options: Options) {
    this.#options = options;
  }

  /** Afterwards each session is placed, released or set waiting, as its state then asks. */
  change<Result>(change: Change<Result>): Promise<Result> {
    return this.#placing.add(change).then(unwrap<Result>);
  }

  /** For changes of files alone. They see no nodes and place nothing, so a large one holds up no turn's start. */
  store<Result>(change: Change<Result>): Promise<Result> {
    return this.#storing.add(change).then(unwrap<Result>);
  }

  /** Has the sessions looked at again, after something around them has changed. */
  async reconsider(ids: readonly string[]): Promise<void> {
    await Promise.all(ids.map((id) => this.change({ ids: [id], decide: () => undefined })));
  }

  /** `begin` goes with the reads and `commit` with the writes. `sql.begin` would wait for each, and so take twice as long. */
  async #apply(changes: Change<unknown>[], placing: boolean): Promise<Outcome[]> {
    const { store, onCommit } = this.#options;
    using sql = await store.sql.reserve();
    let tx: Transaction;
    const outcomes: Outcome[] = [];
    try {
      tx = await this.#begin(sql, changes, placing);
      const { rules } = tx;
      for (const change of changes) outcomes.push(await this.#decide(change, tx));
      if (placing) await settleAll(tx, (draft) => readTurn(sql, draft));
      await sql.batch([...writesOf(tx, rules), sql`commit`]);
    } catch (error) {
      // It fails only on a lost connection, which has rolled back by itself.
      await sql`rollback`.catch(() => {});
      throw error;
    }
    onCommit(tx);
    return outcomes;
  }

  async #decide({ decide }: Change<unknown>, tx: Transaction): Promise<Outcome> {
    // Strictly increasing, so that sessions wait in the order they came.
    tx.nowMs = this.#lastMs = Math.max(Date.now(), this.#lastMs + 0.001);
    try {
      return { result: await decide(tx) };
    } catch (error) {
      if (!(error instanceof BatonError)) throw error;
      return { refusal: error };
    }
  }

  async #begin(sql: Sql, changes: Change<unknown>[], placing: boolean): Promise<Transaction> {
    const { config, adviseOnModel } = this.#options;
    const ids = [...new Set(changes.flatMap((change) => change.ids))];
    const tx: Transaction = {
      sql,
      config,
      adviseOnModel,
      nowMs: 0,
      rules: [],
      lineFronts: [],
      fleet: { nodes: [], model: config.model, relayed: Object.keys(config.providers) },
      drafts: new Map(),
      receipts: new Map(),
      deletedIds: new Set(),
    };
    const addDrafts = (...rows: Parameters<typeof toLoaded>): void => {
      for (const loaded of toLoaded(...rows)) tx.drafts.set(loaded.session.id, new Draft(loaded, false));
    };
    if (!placing) {
      const [, rows, items] = await sql.batch([sql`begin`, ...lockSessions(sql, ids)]);
      addDrafts(rows, items);
      return tx;
    }
    const keys = changes.flatMap(({ ids: [id = ""], key }) => (key ? [{ id, key }] : []));
    const [, , rows, items, nodes, rules, lineFronts, receipts, deleted] = await sql.batch([
      sql`begin`,
      lockPlacement(sql),
      ...lockSessions(sql, ids),
      readNodes(sql),
      readRules(sql),
      readLineFronts(sql, 1, ids),
      readReceipts(sql, keys),
      readDeleted(sql, ids),
    ]);
    addDrafts(rows, items);
    tx.fleet.nodes = nodes;
    tx.rules = rules.map(({ rule }) => rule);
    tx.lineFronts = lineFronts.filter(({ id }) => !tx.drafts.has(id));
    for (const { key, receipt } of receipts) tx.receipts.set(key, Receipt.decode(receipt));
    for (const { id } of deleted) tx.deletedIds.add(id);
    return tx;
  }
}

function unwrap<Result>(outcome: Outcome): Result {
  if ("refusal" in outcome) throw outcome.refusal;
  return outcome.result as Result;
}

function writesOf({ sql, drafts, rules }: Transaction, rulesBefore: Transaction["rules"]): Query[] {
  const all = [...drafts.values()];
  const kept = all.filter(({ deleted }) => !deleted);
  const changed = kept.filter(stamp).map(({ session }) => session);
  const chunks = kept.flatMap(({ chunks }) => chunks);
  const deleted = all.filter(({ deleted }) => deleted).map(({ session }) => session);
  return [
    ...saveSessions(sql, changed),
    ...saveChunks(sql, chunks),
    ...saveInboxes(sql, kept),
    ...saveReceipts(sql, kept),
    ...saveFiles(sql, kept),
    ...deleteSessions(sql, deleted),
    ...(rules === rulesBefore ? [] : saveRules(sql, [...rules])),
  ];
}

/** Raises the session's versions as needed, and says whether its row has changed. */
function stamp({ session, updated, controlChanged, before }: Draft): boolean {
  if (updated) session.version++;
  if (controlChanged) session.controlVersion++;
  return updated || JSON.stringify(session) !== before?.json;
}

export async function readTurn(sql: Sql, { session, chunks }: Draft): Promise<Event[]> {
  const unsaved = chunks.flatMap(({ records }) => records);
  const pages = [unsaved];
  let through = session.head - unsaved.length;
  while (through > 0 && (pages[0]?.[0]?.turn ?? session.turn) === session.turn) {
    const page = await readLog(sql, session.id, { after: 0, through, newest: true });
    pages.unshift(page);
    through = (page[0]?.seq ?? 1) - 1;
  }
  return pages.flat().filter(({ turn }) => turn === session.turn);
}

/** Throws unless the session has every one of these blobs. Collection takes the same lock, so it can't race this. */
export async function requireBlobs(tx: Transaction, draft: Draft, hashes: readonly string[]): Promise<void> {
  const arriving = new Set(draft.blobs.map(({ hash }) => hash));
  const missing = await findMissingBlob(
    tx.sql,
    draft.session.id,
    [...new Set(hashes)].filter((hash) => !arriving.has(hash)),
  );
  if (missing) throw new BatonError("invalid", `The session has no blob ${missing}. Upload it first.`);
}
