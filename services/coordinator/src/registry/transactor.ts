import type { Config } from "@baton/config";
import { BatonError, type Event, Receipt } from "@baton/protocol";
import type { Clock, Random } from "@baton/runtime";
import { noSuchSession } from "../session/access.ts";
import { alertsOf } from "../session/alerts.ts";
import { dayAt, hasBudgets } from "../session/budgets.ts";
import { wasDeleted } from "../session/create.ts";
import { SessionEdit } from "../session/edit.ts";
import type { NodeState } from "../session/fleet.ts";
import { settleAll } from "../session/placement/settle.ts";
import { copyOf, Sessions, type Transaction } from "../session/transaction.ts";
import { saveChunks } from "../store/appends.ts";
import { writeAudit } from "../store/audit.ts";
import { Batcher } from "../store/batcher.ts";
import { saveFiles } from "../store/files/trees.ts";
import { readReceipts, saveInboxes, saveReceipts } from "../store/inbox.ts";
import { type FleetSummary, readFleetSummary, readNodes } from "../store/nodes.ts";
import { saveAlerts } from "../store/notifications.ts";
import { readRules, saveRules } from "../store/rules.ts";
import {
  deleteSessions,
  lockSessions,
  readChildren,
  readDeleted,
  readLastTurn,
  saveSessions,
  toLoaded,
} from "../store/sessions.ts";
import { readSpending } from "../store/spending.ts";
import { lockPlacement, type Pipeline, pipelined, type Query, type Sql, type Store } from "../store/store.ts";
import { saveTracedTurns } from "../store/traces.ts";
import { readLineFronts } from "../store/waiting.ts";

export interface SqlTransaction extends Transaction {
  /** For reads under the transaction's locks. A write is not undone by a refusal, so make it last. */
  readonly sql: Sql;
  /** Stored receipts of the keys that the changes named. */
  readonly receipts: ReadonlyMap<string, Receipt>;
  readonly deletedIds: ReadonlySet<string>;
}

export interface Change<Result> {
  /** The sessions to lock. Their parents and active subagents come with them. */
  ids: string[];
  /** Also locks every session that a node holds. */
  withHeld?: boolean;
  /** The owner of a session that the change may make, whose rules to load. */
  userId?: string;
  /** An idempotency key of the first, whose receipt to load. */
  key?: string;
  /** Edits a copy of the transaction. If it throws a `BatonError`, the copy is dropped and the batch goes on. */
  decide(tx: SqlTransaction): Result | Promise<Result>;
}

export interface Committed<Result> {
  result: Result;
  /** As it was written, with the rest of its batch. */
  tx: Transaction;
}

type Outcome = Committed<unknown> | { refusal: BatonError };

interface Options {
  store: Store;
  config: Config;
  clock: Clock;
  random: Random;
  adviseOnModel: Transaction["adviseOnModel"];
  spanOfTurn?: Transaction["spanOfTurn"];
  /** Called after each commit, before any caller hears of it. */
  onCommit(tx: Transaction): void;
}

const maxBatch = 256;
/** A clock that goes back by more than this was set, and will not catch up soon. */
const clockStepMs = 1000;

/** Applies changes to sessions: many in one transaction, which locks, decides in memory, and writes what differs. */
export class Transactor {
  readonly #options: Options;
  readonly #placing: Batcher<Change<unknown>, Outcome>;
  readonly #storing: Batcher<Change<unknown>, Outcome>;
  #lastMs = 0;
  /** Only this coordinator's own placements. Each is then fair by itself, and a restart costs one user one turn. */
  #servedAt = new Map<string, number>();
  #members?: { revision: number; nodes: NodeState[] };

  constructor(options: Options) {
    this.#options = options;
    this.#placing = new Batcher(options.clock, (changes) => this.#apply(changes, true), maxBatch);
    this.#storing = new Batcher(options.clock, (changes) => this.#apply(changes, false), maxBatch);
  }

  /** Afterwards each session is placed, released or set waiting, as its state then asks. */
  async change<Result>(change: Change<Result>): Promise<Result> {
    return (await this.commit(change)).result;
  }

  /** `change`, for a caller that needs the sessions as they were after placement. */
  commit<Result>(change: Change<Result>): Promise<Committed<Result>> {
    return this.#placing.add(change).then(unwrap<Result>);
  }

  /** For changes of files alone. They see no nodes and place nothing, so a large one holds up no turn's start. */
  async store<Result>(change: Change<Result>): Promise<Result> {
    return unwrap<Result>(await this.#storing.add(change)).result;
  }

  /** Runs placement for the sessions, after a node or a line has changed. */
  async reconsider(ids: readonly string[]): Promise<void> {
    await Promise.all(ids.map((id) => this.change({ ids: [id], decide: () => undefined })));
  }

  async #apply(changes: Change<unknown>[], placing: boolean): Promise<Outcome[]> {
    const { store, onCommit } = this.#options;
    const outcomes: ({ result: unknown } | { refusal: BatonError })[] = [];
    const tx = await pipelined(store, async (pipeline) => {
      let tx = await this.#begin(pipeline, changes, placing);
      const { rules } = tx;
      for (const { decide } of changes) {
        const next = copyOf(tx, this.#nextMs());
        try {
          outcomes.push({ result: await decide(next) });
          tx = next;
        } catch (error) {
          if (!(error instanceof BatonError)) throw error;
          outcomes.push({ refusal: error });
        }
      }
      if (placing) tx = await settle(tx);
      await pipeline.commit(writesOf(tx, rules));
      return tx;
    });
    if (placing) this.#servedAt = tx.servedAt;
    onCommit(tx);
    return outcomes.map((outcome) => ({ ...outcome, tx }));
  }

  /** Strictly increasing, so that sessions wait in the order they came. It follows a clock that is set back, or time would stand still. */
  #nextMs(): number {
    const nowMs = this.#options.clock.now();
    this.#lastMs = nowMs < this.#lastMs - clockStepMs ? nowMs : Math.max(nowMs, this.#lastMs + 0.001);
    return this.#lastMs;
  }

  async #begin({ sql, begin }: Pipeline, changes: Change<unknown>[], placing: boolean): Promise<SqlTransaction> {
    const { config, random, adviseOnModel, spanOfTurn } = this.#options;
    const ids = [...new Set(changes.flatMap((change) => change.ids))];
    const fleet = {
      nodes: [],
      model: config.model,
      relayed: Object.keys(config.providers),
      hasDenyRules: config.agent.deny.length > 0,
    };
    const common = {
      servedAt: this.#servedAt,
      sql,
      config,
      adviseOnModel,
      spanOfTurn,
      fleet,
      nowMs: this.#nextMs(),
      newId: (): string => newId(random),
    };
    if (!placing) {
      const [rows, items] = await begin(lockSessions(sql, ids));
      const sessions = Sessions.of(toLoaded(rows, items));
      return { ...common, sessions, rules: [], lineFronts: [], receipts: new Map(), deletedIds: new Set() };
    }
    const keys = changes.flatMap(({ ids: [id = ""], key }) => (key ? [{ id, key }] : []));
    const withHeld = changes.some((change) => change.withHeld);
    const userIds = [...new Set(changes.flatMap(({ userId }) => userId ?? []))];
    const [, rows, items, [summary], rules, lineFronts, receipts, deleted, spending] = await begin([
      lockPlacement(sql),
      ...lockSessions(sql, ids, withHeld),
      readFleetSummary(sql),
      readRules(sql, withHeld ? undefined : { userIds, ids }),
      readLineFronts(sql, 1, ids),
      readReceipts(sql, keys),
      readDeleted(sql, ids),
      ...(hasBudgets(config) ? [readSpending(sql, dayAt(common.nowMs).startMs)] : []),
    ]);
    const sessions = Sessions.of(toLoaded(rows, items));
    return {
      ...common,
      sessions,
      spending,
      fleet: { ...fleet, nodes: await this.#nodes(sql, summary as FleetSummary) },
      rules,
      lineFronts: lineFronts.filter(({ id }) => !sessions.has(id)),
      receipts: new Map(receipts.map(({ key, receipt }) => [key, Receipt.decode(receipt)])),
      deletedIds: new Set(deleted.map(({ id }) => id)),
    };
  }

  /** Reading every node for every turn is what a large fleet would cost, so they are read only after a change. */
  async #nodes(sql: Sql, { revision, running }: FleetSummary): Promise<NodeState[]> {
    if (this.#members?.revision !== revision) this.#members = { revision, nodes: await readNodes(sql) };
    return this.#members.nodes.map((node) => ({ ...node, running: running?.[node.id] ?? 0 }));
  }
}

export const idLength = 20;

export function newId(random: Random): string {
  return random.hex(idLength / 2);
}

function unwrap<Result>(outcome: Outcome): Committed<Result> {
  if ("refusal" in outcome) throw outcome.refusal;
  return outcome as Committed<Result>;
}

async function settle(tx: SqlTransaction): Promise<SqlTransaction> {
  const storedTurns = new Map<string, Event[]>();
  for (;;) {
    const outcome = settleAll(tx, storedTurns);
    if ("settled" in outcome) return outcome.settled;
    for (const session of outcome.needsTurnsOf) storedTurns.set(session.id, await readLastTurn(tx.sql, session));
  }
}

function writesOf({ sql, config, sessions, rules }: SqlTransaction, rulesBefore: Transaction["rules"]): Query[] {
  const all = sessions.all();
  const kept = all.filter(({ effects }) => !effects.deleted);
  const changed = kept.filter(stamp).map(({ session }) => session);
  const chunks = kept.flatMap(({ effects }) => effects.chunks);
  const deleted = all.filter(({ effects }) => effects.deleted).map(({ session }) => session);
  const audited = all.flatMap(({ effects }) => effects.audit);
  return [
    ...(audited.length > 0 ? [writeAudit(sql, ...audited)] : []),
    ...saveSessions(sql, changed),
    ...saveChunks(sql, chunks),
    ...saveTracedTurns(sql, kept, config.model),
    ...saveInboxes(sql, kept),
    ...saveReceipts(sql, kept),
    ...saveFiles(sql, all),
    ...saveAlerts(sql, kept.flatMap(alertsOf)),
    ...deleteSessions(sql, deleted),
    ...saveRules(sql, rulesBefore, rules),
  ];
}

/** Raises the session's versions as needed, and says whether its row has changed. */
function stamp({ session, effects, before }: SessionEdit): boolean {
  if (effects.updated) session.version++;
  if (effects.controlChanged) session.assignment.controlVersion++;
  return effects.updated || JSON.stringify(session) !== JSON.stringify(before?.session);
}

/** Throws unless the transaction has the session. */
export function requireSession(tx: SqlTransaction, id: string): SessionEdit {
  const edit = tx.sessions.get(id);
  if (edit && !edit.effects.deleted) return edit;
  throw edit || tx.deletedIds.has(id) ? wasDeleted(id) : noSuchSession(id);
}

/** Locks all of a session's subagents, the finished ones too, and adds them to the transaction. */
export async function lockChildren(tx: SqlTransaction, parentId: string): Promise<SessionEdit[]> {
  for (const child of await readChildren(tx.sql, parentId)) {
    if (!tx.sessions.has(child.session.id)) tx.sessions.add(SessionEdit.of(child));
  }
  return tx.sessions.all().filter(({ session }) => session.parentId === parentId);
}
