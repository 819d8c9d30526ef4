import type { Config } from "@baton/config";
import { describeCost } from "@baton/protocol";

const dayMs = 86_400_000;

/** What one user has spent with one provider today. The log and the relay each see some of the same replies. */
export interface Spending {
  owner: string;
  provider: string;
  loggedUsd: number;
  relayedUsd: number;
}

/** Budgets count by the days of UTC, so that every coordinator starts the next at the same moment. */
export function dayAt(nowMs: number): { startMs: number; endMs: number } {
  const startMs = Math.floor(nowMs / dayMs) * dayMs;
  return { startMs, endMs: startMs + dayMs };
}

export function hasBudgets({ budgets }: Pick<Config, "budgets">): boolean {
  return budgets.dailyUsd !== undefined || budgets.userDailyUsd !== undefined;
}

/**
 * With no `owner`, the cluster's. The log misses what an outside agent has yet to report, and the relay misses a node's
 * own keys, so for each provider the greater count holds.
 */
export function spentUsd(spending: readonly Spending[], owner?: string): number {
  const byProvider = new Map<string, [logged: number, relayed: number]>();
  for (const row of spending) {
    if (owner !== undefined && row.owner !== owner) continue;
    const [logged, relayed] = byProvider.get(row.provider) ?? [0, 0];
    byProvider.set(row.provider, [logged + row.loggedUsd, relayed + row.relayedUsd]);
  }
  return [...byProvider.values()].reduce((sum, counts) => sum + Math.max(...counts), 0);
}

/** Why the user's sessions must wait, if they must. It holds no amount spent, so it stays the same while they do. */
export function budgetProblem(
  owner: string,
  { config, spending = [] }: { config: Pick<Config, "budgets">; spending?: readonly Spending[] },
): string | undefined {
  const { dailyUsd, userDailyUsd } = config.budgets;
  const problem = (whose: string, limitUsd: number, setting: string): string =>
    `${whose} daily budget of ${describeCost(limitUsd)} is spent (budgets.${setting}); the next day begins at 00:00 UTC`;
  if (userDailyUsd !== undefined && spentUsd(spending, owner) >= userDailyUsd)
    return problem(`${owner}'s`, userDailyUsd, "user_daily_usd");
  if (dailyUsd !== undefined && spentUsd(spending) >= dailyUsd) return problem("the cluster's", dailyUsd, "daily_usd");
  return undefined;
}
