import type { Usage } from "@baton/protocol";
import { calcPrice, findProvider, type ModelInfo, type Provider, type TieredPrices } from "@pydantic/genai-prices";

/** A model in the price list that comes with the library. Nothing is fetched. */
export interface CatalogEntry {
  contextWindow?: number;
  costUsd(tokens: Omit<Usage, "costUsd">): number | undefined;
}

const tiered = (base: number, price: number): TieredPrices => ({ base, tiers: [{ start: 272_000, price }] });

/** Models released after the library's list was made. A test says when an entry is no longer needed. */
export const newerModels: Record<string, Record<string, Pick<ModelInfo, "context_window" | "prices">>> = {
  anthropic: {
    "claude-sonnet-5-6": {
      context_window: 1_000_000,
      prices: { input_mtok: 2, cache_write_mtok: 2.5, cache_read_mtok: 0.1, output_mtok: 10 },
    },
    "claude-opus-5-6": {
      context_window: 1_000_000,
      prices: { input_mtok: 4, cache_write_mtok: 5, cache_read_mtok: 0.2, output_mtok: 20 },
    },
  },
  openai: {
    "gpt-6.1-terra": {
      context_window: 1_050_000,
      prices: {
        input_mtok: tiered(1, 2),
        cache_write_mtok: tiered(1.25, 2.5),
        cache_read_mtok: tiered(0.05, 0.1),
        output_mtok: tiered(5, 7.5),
      },
    },
  },
};

/** The list's name for the provider at this address. */
export function providerAt(baseUrl: string): string | undefined {
  return findProvider({ providerApiUrl: baseUrl })?.id;
}

export function catalogEntry(providerId: string, id: string): CatalogEntry | undefined {
  const newer = Object.entries(newerModels[providerId] ?? {}).find(([name]) => name === id)?.[1];
  const listed = calcPrice({}, id, { providerId })?.model ?? newer;
  if (!listed) return undefined;
  // Given this model alone, the library doesn't search its list again for each reply.
  const models = [{ ...listed, id, match: { starts_with: "" } }];
  const provider: Provider = { id: providerId, name: providerId, api_pattern: "", models };
  return {
    contextWindow: inputWindow(id, listed.context_window),
    costUsd({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens }): number | undefined {
      // The library throws on counts that don't add up, which some gateways send.
      if (cacheReadTokens + cacheWriteTokens > inputTokens) return undefined;
      const usage = {
        input_tokens: inputTokens,
        output_tokens: outputTokens,
        cache_read_tokens: cacheReadTokens,
        cache_write_tokens: cacheWriteTokens,
      };
      return calcPrice(usage, id, { provider })?.total_price;
    },
  };
}

/** From GPT-5 on, 128,000 tokens of the listed window can only be output. */
function inputWindow(id: string, listed: number | undefined): number | undefined {
  return listed && listed >= 400_000 && /(^|\/)gpt-[5-9]/.test(id) ? listed - 128_000 : listed;
}
