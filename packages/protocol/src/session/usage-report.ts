import type { Usage } from "../gen/baton/v1/common.ts";
import type { BudgetStatus, UsageReport_Row } from "../gen/baton/v1/sessions.ts";
import { addUsage, noUsage } from "./usage.ts";

export const usageDimensions = ["day", "model", "node", "user"] as const;
export type UsageDimension = (typeof usageDimensions)[number];

export interface UsageSum {
  /** One for each dimension that was asked for. */
  names: string[];
  usage: Usage;
}

/** Sorted by name. With no dimension, there is one sum of all. */
export function sumUsage(rows: readonly UsageReport_Row[], dimensions: readonly UsageDimension[]): UsageSum[] {
  const sums = new Map<string, UsageSum>();
  for (const row of rows) {
    const names = dimensions.map((dimension) => row[dimension]);
    const key = names.join("\0");
    sums.set(key, { names, usage: addUsage(sums.get(key)?.usage ?? noUsage, row.usage) });
  }
  return [...sums].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, sum]) => sum);
}

export interface BudgetLine {
  /** Absent for the cluster's. */
  user?: string;
  spentUsd: number;
  limitUsd: number;
}

export function budgetLines({ dailyUsd, userDailyUsd, spentUsd, spentByUser }: BudgetStatus): BudgetLine[] {
  const lines: BudgetLine[] = dailyUsd === undefined ? [] : [{ spentUsd, limitUsd: dailyUsd }];
  if (userDailyUsd === undefined) return lines;
  const users = Object.entries(spentByUser).sort(([, a], [, b]) => b - a);
  return [...lines, ...users.map(([user, spent]) => ({ user, spentUsd: spent, limitUsd: userDailyUsd }))];
}
