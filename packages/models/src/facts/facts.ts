import { limits, noUsage, type Price, routes, type Usage } from "@baton/protocol";
import type { Target } from "../target.ts";
import { askServer, callServer, type Server, type ServerFacts } from "./ask-server.ts";
import type { CatalogEntry } from "./catalog.ts";

export type Tokens = Omit<Usage, "costUsd">;

/** A model's window and prices. The config comes first, then its server, then the price list. */
export interface ModelFacts {
  contextWindow: number;
  /** The window past which the server drops history in silence. */
  truncatesAt?: number;
  /** Nothing prices it, though its server was asked. */
  isUnpriced: boolean;
  /** `billedUsd` is what the reply itself said that it cost. */
  costUsd(tokens: Tokens, billedUsd?: number): number | undefined;
}

/** The list is a megabyte of code, which a process that calls no model needn't load. */
const loadCatalog = (): Promise<typeof import("./catalog.ts")> => import("./catalog.ts");

/** Runs where the provider's address and key are: on a node for its own providers, and otherwise in the relay. */
export async function serverFacts(server: Server, id: string): Promise<ServerFacts> {
  const { providerAt, catalogEntry } = await loadCatalog();
  const catalogProvider = providerAt(server.baseUrl);
  if (!catalogProvider) return askServer(server, id);
  const isVendor = catalogProvider === "openai" || catalogProvider === "anthropic";
  if (isVendor || catalogEntry(catalogProvider, id)?.contextWindow) return { catalogProvider };
  return { ...(await askServer(server, id)), catalogProvider };
}

const answers = new Map<string, { facts: Promise<ServerFacts | undefined>; expiresAt: number }>();

/** A server may be restarted with another window, so answers are kept briefly and forgotten after a failure. */
export function forgetServerFacts(target: Target): void {
  answers.delete(target.key);
}

function cachedServerFacts(target: Target, server: Server, isRelayed: boolean): Promise<ServerFacts | undefined> {
  const known = answers.get(target.key);
  if (known && known.expiresAt > performance.now()) return known.facts;
  const asked: Promise<ServerFacts> = isRelayed
    ? callServer(server, server.baseUrl + routes.relayedFacts, { model: target.id })
    : serverFacts(server, target.id);
  const { localMs, keptMs } = limits.modelFacts;
  const entry = {
    expiresAt: Number.POSITIVE_INFINITY,
    facts: asked.then(
      (facts) => {
        entry.expiresAt = performance.now() + (facts.isFree || facts.truncates ? localMs : keptMs);
        return facts;
      },
      () => {
        // The request that follows reports the fault.
        entry.expiresAt = performance.now() + localMs;
        return undefined;
      },
    ),
  };
  answers.set(target.key, entry);
  return entry.facts;
}

const entries = new Map<string, CatalogEntry | undefined>();

async function listedModel(target: Target, told: ServerFacts): Promise<CatalogEntry | undefined> {
  // A gateway is taken to pass on the vendors' own models at their own prices.
  const vendor = /^claude-/.test(target.id) ? "anthropic" : /^gpt-\d/.test(target.id) ? "openai" : undefined;
  const provider = told.catalogProvider ?? (told.isFree ? undefined : vendor);
  if (!provider) return undefined;
  const key = `${provider}/${target.id}`;
  if (!entries.has(key)) entries.set(key, (await loadCatalog()).catalogEntry(provider, target.id));
  return entries.get(key);
}

/** Never rejects: a server that can't be asked leaves the config and the price list. */
export async function modelFacts(target: Target, server: Server, isRelayed: boolean): Promise<ModelFacts> {
  const answer = await cachedServerFacts(target, server, isRelayed);
  const told = answer ?? {};
  const listed = await listedModel(target, told);
  const { contextWindow: configured, prices } = target.traits;
  const price = Object.hasOwn(prices, target.id) ? prices[target.id] : undefined;
  const truncatesAt = told.truncates ? told.contextWindow : undefined;
  const window = configured ?? told.contextWindow ?? listed?.contextWindow ?? guessWindow(target);
  const costUsd: ModelFacts["costUsd"] = (tokens, billedUsd) => {
    if (price) return costAt(price, tokens);
    // Other providers use the same field for amounts that are not dollars.
    if (told.catalogProvider === "openrouter" && billedUsd !== undefined) return billedUsd;
    return told.isFree ? 0 : listed?.costUsd(tokens);
  };
  const isUnpriced = answer !== undefined && costUsd({ ...noUsage, inputTokens: 1, outputTokens: 1 }, 0) === undefined;
  return { contextWindow: Math.min(window, truncatesAt ?? window), truncatesAt, isUnpriced, costUsd };
}

/** Why a cluster with budgets doesn't call this model. */
export function unpricedProblem(name: string): string {
  return `${name} has no known price, so the daily budgets can't count it. Give its \`prices\` in config.yaml, as 0 if it is free.`;
}

/** For a budget, cached tokens that have no price of their own count as ordinary input. */
export const asUncached = (tokens: Tokens): Tokens => ({ ...tokens, cacheReadTokens: 0, cacheWriteTokens: 0 });

/** For a model that nothing describes, which is most often a vendor's newest. */
function guessWindow({ id, traits }: Target): number {
  if (/claude-[a-z]+-[5-9]/.test(id)) return 1_000_000;
  if (/gpt-[6-9](?!.*chat)/.test(id)) return 922_000;
  if (/gpt-5(?!.*chat)/.test(id)) return 272_000;
  return traits.type === "anthropic" ? 200_000 : 128_000;
}

/** Unknown if any kind of token that was used has no price. */
export function costAt(price: Price, tokens: Tokens): number | undefined {
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = tokens;
  const cost = (count: number, perMillion = Number.NaN): number => count && count * perMillion;
  const microUsd =
    cost(inputTokens - cacheReadTokens - cacheWriteTokens, price.input) +
    cost(outputTokens, price.output) +
    cost(cacheReadTokens, price.cacheRead) +
    cost(cacheWriteTokens, price.cacheWrite);
  return Number.isNaN(microUsd) ? undefined : microUsd / 1e6;
}
