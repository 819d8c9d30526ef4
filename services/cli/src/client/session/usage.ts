import { connect } from "@baton/client";
import { budgetLines, describeCost, sumUsage, type Usage, type UsageDimension } from "@baton/protocol";
import { type JsonFlag, note, printJson, printTable } from "../output/output.ts";

interface UsageFlags extends JsonFlag {
  by?: UsageDimension;
  since?: number;
  session?: string;
}

function figures({ inputTokens, cacheReadTokens, outputTokens, costUsd }: Usage): string[] {
  return [
    ...[inputTokens, cacheReadTokens, outputTokens].map((tokens) => tokens.toLocaleString("en")),
    describeCost(costUsd),
  ];
}

export async function usage({ by, since, session, json }: UsageFlags): Promise<void> {
  const { timeZone } = Intl.DateTimeFormat().resolvedOptions();
  const sinceMs = since === undefined ? 0 : Math.max(Date.now() - since, 0);
  const { rows, budgets } = await connect().api.sessions.usage({ sinceMs, sessionId: session, timeZone });
  const dimensions: UsageDimension[] = by ? [by] : ["day", "model", "node"];
  const lines = sumUsage(rows, dimensions);
  if (json) {
    return printJson(
      lines.map(({ names, usage }) => ({
        ...Object.fromEntries(dimensions.map((name, index) => [name, names[index]])),
        usage,
      })),
    );
  }
  for (const { user, spentUsd, limitUsd } of budgets ? budgetLines(budgets) : []) {
    const amounts = `${describeCost(spentUsd)} of a daily budget of ${describeCost(limitUsd)}`;
    note(`${user ?? "The cluster"} has spent ${amounts} since 00:00 UTC.`);
  }
  const total = sumUsage(rows, [])[0]?.usage;
  if (!total) return note("No tokens have been used.");
  if (lines.length > 1) lines.push({ names: dimensions.map((_, index) => (index === 0 ? "total" : "")), usage: total });
  printTable(
    [...dimensions.map((name) => name.toUpperCase()), "INPUT", "CACHED", "OUTPUT", "COST"],
    lines.map(({ names, usage }) => [...names, ...figures(usage)]),
    [0, 1, 2, 3].map((index) => dimensions.length + index),
  );
  if (total.costUsd === undefined) note("A cost is unknown where config.yaml gives the model no `prices`.");
}
