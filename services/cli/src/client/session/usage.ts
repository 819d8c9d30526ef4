import { connect } from "@baton/client";
import { addUsage, describeCost, noUsage, type Usage, type UsageReport_Row } from "@baton/protocol";
import { type JsonFlag, note, printJson, printTable } from "../output/output.ts";

type Dimension = Exclude<keyof UsageReport_Row, "usage">;

interface UsageFlags extends JsonFlag {
  by?: Dimension;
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
  const { rows } = await connect().api.sessions.usage({ sinceMs, sessionId: session, timeZone });
  const dimensions: Dimension[] = by ? [by] : ["day", "model", "node"];
  const groups = new Map<string, { names: string[]; usage: Usage }>();
  for (const row of rows) {
    const names = dimensions.map((dimension) => row[dimension]);
    const key = JSON.stringify(names);
    groups.set(key, { names, usage: addUsage(groups.get(key)?.usage ?? noUsage, row.usage) });
  }
  const lines = [...groups.values()];
  if (json) {
    return printJson(
      lines.map(({ names, usage }) => ({
        ...Object.fromEntries(dimensions.map((name, index) => [name, names[index]])),
        usage,
      })),
    );
  }
  if (lines.length === 0) return note("No tokens have been used.");

  const total = lines.reduce((sum, line) => addUsage(sum, line.usage), noUsage);
  if (lines.length > 1) lines.push({ names: dimensions.map((_, index) => (index === 0 ? "total" : "")), usage: total });
  printTable(
    [...dimensions.map((name) => name.toUpperCase()), "INPUT", "CACHED", "OUTPUT", "COST"],
    lines.map(({ names, usage }) => [...names, ...figures(usage)]),
    [0, 1, 2, 3].map((index) => dimensions.length + index),
  );
  if (total.costUsd === undefined) note("A cost is unknown where config.yaml gives the model no `prices`.");
}
