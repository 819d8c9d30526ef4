import { takesWork } from "../session/fleet.ts";
import type { Transaction } from "../session/transaction.ts";
import type { Store } from "../store/store.ts";
import { readBackgroundIds, readHeldIds, readLineFronts } from "../store/waiting.ts";
import type { Transactor } from "./transactor.ts";

/** After a change among the nodes, the reasons of this many sessions of each line are brought up to date. */
const maxRefreshed = 256;

/** Decides when waiting and held sessions are worth looking at again. */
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

  /** Lets the lines move if this transaction freed a slot, moved a line or joined one. */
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

  /** The backstop, for whatever another coordinator died before doing. */
  sweep(): Promise<void> {
    return this.#reconsider(1);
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
