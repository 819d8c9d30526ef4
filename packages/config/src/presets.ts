import type { Provider } from "@baton/protocol";

export interface Preset {
  type: Provider["type"];
  baseUrl: string;
  baseUrlEnv?: string;
  keyEnv?: string;
  defaultModel?: string;
}

/** The vendors whose wire formats Baton speaks. The first with a key gives the default model. */
export const vendors = {
  anthropic: {
    type: "anthropic",
    baseUrl: "https://api.anthropic.com",
    baseUrlEnv: "ANTHROPIC_BASE_URL",
    keyEnv: "ANTHROPIC_API_KEY",
    defaultModel: "claude-sonnet-5-6",
  },
  openai: {
    type: "openai",
    baseUrl: "https://api.openai.com/v1",
    baseUrlEnv: "OPENAI_BASE_URL",
    keyEnv: "OPENAI_API_KEY",
    defaultModel: "gpt-6.1-terra",
  },
} as const satisfies Record<string, Preset>;

/** The vendor whose format a type of provider speaks. */
export function vendorOf(type: Provider["type"] = "openai"): Preset {
  return type === "anthropic" ? vendors.anthropic : vendors.openai;
}

/** Providers that need no entry under `providers`. */
export const presets: ReadonlyMap<string, Preset> = new Map<string, Preset>([
  ...Object.entries(vendors),
  ["openrouter", { type: "openai", baseUrl: "https://openrouter.ai/api/v1", keyEnv: "OPENROUTER_API_KEY" }],
  ["deepseek", { type: "openai", baseUrl: "https://api.deepseek.com", keyEnv: "DEEPSEEK_API_KEY" }],
  ["ollama", { type: "openai", baseUrl: "http://127.0.0.1:11434/v1" }],
]);
