import { takesWork } from "../session/fleet.ts";
import type { Transaction } from "../session/transaction.ts";
import type { Store } from "../store/store.ts";
import { readBackgroundIds, readHeldIds, readLineFronts, readOverdueIds } from "../store/waiting.ts";
import type { Transactor } from "./transactor.ts";

/** When a node changes, this many sessions of each line get their reason for waiting updated. */
const maxRefreshed = 256;

/** Runs placement again for waiting and held sessions when slots or nodes change. */
export class Dispatcher {
  readonly #store: Store;
  readonly #transactor: Transactor;
  readonly #onError: (error: unknown) => void;
  #wanted = 0;
  #advancing = false;

  constructor(store: Store, transactor: Transactor, onError: (error: unknown) => void) {
    this.#store = store;
    this.#transactor = transactor;
    this.#onError = onError;
  }

  /** Tries the front of each line if slots are free and this transaction changed a session. */
  afterCommit({ sessions, lineFronts, fleet }: Transaction): void {
    const free = fleet.nodes
      .filter(takesWork)
      .reduce((sum, node) => sum + Math.max(node.profile.slots - node.running, 0), 0);
    if (free === 0 || lineFronts.length === 0) return;
    const moved = sessions.all().some(({ effects }) => effects.updated);
    if (!moved) return;
    this.#wanted = Math.min(free, maxRefreshed);
    if (!this.#advancing) this.#advance().catch(this.#onError);
  }

  /** A node came, went, or began or stopped draining. */
  nodeChanged(nodeId: string): Promise<void> {
    return this.#reconsider(maxRefreshed, nodeId);
  }

  /** Run every second, for work that another coordinator died before doing. */
  sweep(): Promise<void> {
    return this.#reconsider(1);
  }

  /** Run every second. */
  async stopOverdue(nowMs: number): Promise<void> {
    await this.#transactor.reconsider((await readOverdueIds(this.#store.sql, nowMs)).map(({ id }) => id));
  }

  async #reconsider(perLine: number, nodeId?: string): Promise<void> {
    const { sql } = this.#store;
    const found = await sql.batch([
      readHeldIds(sql, nodeId),
      readBackgroundIds(sql, nodeId),
      readLineFronts(sql, perLine),
    ]);
    await this.#transactor.reconsider(found.flat().map(({ id }) => id));
  }

  async #advance(): Promise<void> {
    this.#advancing = true;
    try {
      while (this.#wanted > 0) {
        const count = this.#wanted;
        this.#wanted = 0;
        const fronts = await readLineFronts(this.#store.sql, count);
        await this.#transactor.reconsider(fronts.map(({ id }) => id));
      }
    } finally {
      this.#advancing = false;
    }
  }
}
