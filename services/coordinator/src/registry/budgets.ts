import type { Config } from "@baton/config";
import { asUncached, costAt } from "@baton/models";
import { BatonError, type BudgetStatus, splitModelName, UsageRequest } from "@baton/protocol";
import type { Clock } from "@baton/runtime";
import type { Logger } from "pino";
import type { Incoming } from "../session/accept.ts";
import { type Actor, firstUser } from "../session/access.ts";
import { budgetProblem, dayAt, hasBudgets, type Spending, spentUsd } from "../session/budgets.ts";
import { spendingOf } from "../session/edit.ts";
import {
  addSpending,
  deleteSpendingBefore,
  raiseLogged,
  readHeldOwners,
  readHeldSession,
  readNodeOwner,
  readSpending,
} from "../store/spending.ts";
import type { Store } from "../store/store.ts";
import { readUsage } from "../store/usage.ts";
import type { Transactor } from "./transactor.ts";

interface Options {
  store: Store;
  config: Config;
  clock: Clock;
  log: Logger;
  transactor: Transactor;
}

/** Charges a relayed reply, once its cost is known. */
export type RelayCharge = (provider: string, costUsd: Promise<number | undefined>) => void;

/** Counts what users spend. Placement reads the totals, and makes the sessions of whoever is past a budget wait. */
export class Budgets {
  readonly isOn: boolean;
  readonly #options: Options;
  /** An agent's next request must not overtake the charge for its last. */
  readonly #charging = new Set<Promise<unknown>>();

  constructor(options: Options) {
    this.#options = options;
    this.isOn = hasBudgets(options.config);
  }

  /** Counts what the log shows for today, since the budgets may be new. */
  async start(): Promise<void> {
    if (!this.isOn) return;
    const { sql } = this.#options.store;
    const dayStartMs = this.#dayStartMs();
    const totals = new Map<string, Spending>();
    for (const { user, model, usage } of await readUsage(
      sql,
      UsageRequest.create({ sinceMs: dayStartMs }),
      firstUser,
    )) {
      const { provider } = splitModelName(model);
      const key = `${user} ${provider}`;
      const loggedUsd = (totals.get(key)?.loggedUsd ?? 0) + (usage?.costUsd ?? 0);
      totals.set(key, { owner: user, provider, loggedUsd, relayedUsd: 0 });
    }
    for (const total of totals.values()) await raiseLogged(sql, { ...total, dayStartMs });
    await this.#pauseOverspent(await readSpending(sql, dayStartMs));
  }

  async forgetPastDays(): Promise<void> {
    await deleteSpendingBefore(this.#options.store.sql, this.#dayStartMs());
  }

  /**
   * Call it before the append is stored, so that its holder hears of a spent budget before it may start another round.
   * Returns the function that takes the charge back, for an append that is then not stored.
   */
  async chargeAppend({ sessionId, nodeId, epoch, records }: Incoming): Promise<(() => Promise<void>) | undefined> {
    const { model, usage } = spendingOf(records);
    if (!model) return undefined;
    const { provider, id } = splitModelName(model);
    const price = this.#options.config.providers[provider]?.prices?.[id];
    const costUsd = usage.costUsd ?? (price && costAt(price, asUncached(usage))) ?? 0;
    if (!(costUsd > 0 && Number.isFinite(costUsd))) return undefined;
    const [held] = await readHeldSession(this.#options.store.sql, { sessionId, nodeId });
    // A resend has been charged already.
    if (held?.epoch !== epoch || held.head + 1 !== records[0]?.seq) return undefined;
    const charge = { owner: held.owner, provider, relayedUsd: 0 };
    await this.#add({ ...charge, loggedUsd: costUsd });
    return (): Promise<void> => this.#add({ ...charge, loggedUsd: -costUsd });
  }

  /** Throws if a budget is spent. A request that names no session of the node's is its owner's. */
  async admitRequest(nodeId: string, sessionId: string): Promise<RelayCharge> {
    const { store, config, log } = this.#options;
    const { sql } = store;
    await Promise.all(this.#charging);
    const [[held], [node], spending] = await sql.batch([
      readHeldSession(sql, { sessionId, nodeId }),
      readNodeOwner(sql, nodeId),
      readSpending(sql, this.#dayStartMs()),
    ]);
    const { owner } = held ?? node ?? { owner: firstUser.userId };
    const problem = budgetProblem(owner, { config, spending });
    if (problem) {
      // The holder asks for its orders after a refusal, and must find that it is to let the session go.
      if (held) await this.#options.transactor.reconsider([sessionId]);
      throw new BatonError("over_budget", `The request was not sent: ${problem}.`);
    }
    return (provider, costUsd): void => {
      const charging = costUsd
        .then((relayedUsd) => (relayedUsd ? this.#add({ owner, provider, relayedUsd, loggedUsd: 0 }) : undefined))
        .catch((err) => log.warn({ err }, "A relayed reply could not be counted against the budgets"))
        .finally(() => this.#charging.delete(charging));
      this.#charging.add(charging);
    };
  }

  /** An operator sees every user's spending, and anyone else their own. */
  async status({ userId, userRole }: Actor): Promise<BudgetStatus | undefined> {
    if (!this.isOn) return undefined;
    const { store, config, clock } = this.#options;
    const { startMs, endMs } = dayAt(clock.now());
    const spending = await readSpending(store.sql, startMs);
    const users = [userId, ...(userRole === "operator" ? spending.map(({ owner }) => owner) : [])];
    return {
      ...config.budgets,
      endsAtMs: endMs,
      spentUsd: spentUsd(spending),
      spentByUser: Object.fromEntries(users.map((user) => [user, spentUsd(spending, user)])),
    };
  }

  #dayStartMs(): number {
    return dayAt(this.#options.clock.now()).startMs;
  }

  async #add(charge: Spending): Promise<void> {
    const { store, config, log } = this.#options;
    const { sql } = store;
    const dayStartMs = this.#dayStartMs();
    const [, spending] = await sql.batch([addSpending(sql, { ...charge, dayStartMs }), readSpending(sql, dayStartMs)]);
    if (!budgetProblem(charge.owner, { config, spending })) return;
    await this.#pauseOverspent(spending).catch((err) => log.debug({ err }, "Left for the next charge"));
  }

  async #pauseOverspent(spending: readonly Spending[]): Promise<void> {
    const { store, config, transactor } = this.#options;
    const held = await readHeldOwners(store.sql);
    await transactor.reconsider(
      held.filter(({ owner }) => budgetProblem(owner, { config, spending })).map(({ id }) => id),
    );
  }
}
