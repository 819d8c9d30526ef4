import type { Usage } from "../gen/baton/v1/common.ts";

export const noUsage: Readonly<Usage> = {
  inputTokens: 0,
  outputTokens: 0,
  cacheReadTokens: 0,
  cacheWriteTokens: 0,
  costUsd: 0,
};

/** One unknown cost makes the sum unknown. */
export function addUsage(a: Usage, b: Usage = noUsage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    cacheReadTokens: a.cacheReadTokens + b.cacheReadTokens,
    cacheWriteTokens: a.cacheWriteTokens + b.cacheWriteTokens,
    costUsd: a.costUsd === undefined || b.costUsd === undefined ? undefined : a.costUsd + b.costUsd,
  };
}

export function describeCost(costUsd: number | undefined): string {
  return costUsd === undefined ? "unknown" : `$${costUsd.toFixed(costUsd < 1 ? 4 : 2)}`;
}

export function describeUsage({ inputTokens, cacheReadTokens, outputTokens, costUsd }: Usage): string {
  const count = (tokens: number): string => tokens.toLocaleString("en");
  const input = `${count(inputTokens)} input tokens (${count(cacheReadTokens)} cached)`;
  return `${input}, ${count(outputTokens)} output tokens, cost ${describeCost(costUsd)}`;
}
