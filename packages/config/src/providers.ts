import { createHash } from "node:crypto";
import { BatonError, type Provider, type ProviderTraits, splitModelName } from "@baton/protocol";
import type { Config } from "./config.ts";
import { configPath, type Env } from "./home.ts";
import { type Preset, presets, vendorOf, vendors } from "./presets.ts";
import { baseUrl as baseUrlSchema, type ConfigFile, type ProviderEntry } from "./schema.ts";

/** The providers of the file, and the well-known ones that the environment or `model` brings in. */
export function resolveModels(
  file: ConfigFile,
  path: string,
  env: Env,
): Pick<Config, "model" | "providers" | "secretEnv"> {
  const entries = new Map(Object.entries(file.providers));
  const chosen = splitModelName(file.model ?? "").provider;
  for (const [name, { keyEnv, baseUrlEnv }] of presets) {
    const needsNoKey = !keyEnv || variable(env, baseUrlEnv);
    if (entries.has(name) || !(variable(env, keyEnv) || (name === chosen && needsNoKey))) continue;
    entries.set(name, { prices: {} });
  }

  // Provider names come from users and are looked up here, so "constructor" must find nothing.
  const providers: Record<string, Provider> = Object.create(null);
  for (const [name, entry] of entries)
    providers[name] = resolveProvider(name, { effort: file.effort, ...entry }, path, env);

  const vendor = Object.values(vendors).find(({ type }) => providers[type]?.apiKey);
  const keyVariables = [
    ...Array.from(presets.values(), (preset) => preset.keyEnv),
    ...Array.from(entries.values(), (entry) => entry.api_key_env),
  ];
  return {
    model: file.model ?? (vendor && `${vendor.type}/${vendor.defaultModel}`),
    providers,
    secretEnv: [...new Set(keyVariables.filter((name) => name !== undefined))],
  };
}

function resolveProvider(name: string, entry: ProviderEntry, path: string, env: Env): Provider {
  // A custom provider gets a vendor's key only if it also uses that vendor's address.
  const preset: Preset | undefined = presets.get(name) ?? (entry.base_url ? undefined : vendorOf(entry.type));
  const baseUrl = entry.base_url ?? baseUrlOf(preset ?? vendorOf(entry.type), env);
  // Every server that stands in for OpenAI speaks Chat Completions, but not every one speaks Responses.
  const type = entry.type ?? (baseUrl === vendors.openai.baseUrl ? "openai-responses" : (preset?.type ?? "openai"));
  const keyEnv = entry.api_key ? undefined : (entry.api_key_env ?? preset?.keyEnv);
  const apiKey = entry.api_key ?? variable(env, keyEnv);
  // A server that stands in for a vendor may need no key.
  const needsKey = entry.api_key_env || baseUrl === preset?.baseUrl;
  return {
    type,
    baseUrl,
    apiKey,
    keySetting: keyEnv ? `the environment variable ${keyEnv}` : `providers.${name}.api_key in ${path}`,
    unsetKeyEnv: needsKey && !apiKey ? keyEnv : undefined,
    fingerprint: createHash("sha256").update(`${type} ${baseUrl}`).digest("hex").slice(0, 16),
    official: baseUrl === vendorOf(type).baseUrl,
    contextWindow: entry.context_window,
    maxOutputTokens: entry.max_output_tokens,
    thinking: entry.thinking,
    effort: entry.effort,
    stallMs: entry.stall_seconds && entry.stall_seconds * 1000,
    prices: Object.fromEntries(
      Object.entries(entry.prices).map(([id, price]) => [
        id,
        { input: price.input, output: price.output, cacheRead: price.cache_read, cacheWrite: price.cache_write },
      ]),
    ),
  };
}

function baseUrlOf(preset: Preset, env: Env): string {
  const result = baseUrlSchema.safeParse(variable(env, preset.baseUrlEnv) ?? preset.baseUrl);
  if (result.success) return result.data;
  throw new BatonError("invalid", `The environment variable ${preset.baseUrlEnv} ${result.error.issues[0]?.message}`);
}

function variable(env: Env, name: string | undefined): string | undefined {
  return (name && env[name]?.trim()) || undefined;
}

/** The provider without its key and address, which is safe to send to other nodes. */
export function traitsOf(provider: Provider): ProviderTraits {
  const { baseUrl: _url, apiKey: _key, keySetting: _setting, ...traits } = provider;
  return traits;
}

/** What to set when there is no model, or when nothing serves the provider of `model`. */
export function noModelAdvice(home: string, model?: string): string {
  const path = configPath(home);
  if (!model) {
    return (
      "No model is configured. Set ANTHROPIC_API_KEY or OPENAI_API_KEY, or for a local model write " +
      `"model: ollama/NAME" in ${path}. Then start Baton again.`
    );
  }
  const { provider } = splitModelName(model);
  const keyEnv = presets.get(provider)?.keyEnv;
  const step = keyEnv ? `Set ${keyEnv}` : `Add it under "providers" in ${path}`;
  return `The provider "${provider}" is not configured. ${step}, then start Baton again.`;
}
