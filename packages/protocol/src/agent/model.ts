import type { Attachment, Usage } from "../gen/baton/v1/common.ts";
import type { Retry } from "../gen/baton/v1/events.ts";
import type { ToolSpec } from "./tool.ts";

/** US dollars for a million tokens. */
export interface Price {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

/** How hard a model that reasons should work, from least to most. */
export const efforts = ["minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type Effort = (typeof efforts)[number];

/** What may be told to any node about a provider. */
export interface ProviderTraits {
  type: keyof typeof providerPaths;
  /** Names the endpoint without revealing it. The same whether it is called directly or through the relay. */
  fingerprint: string;
  /** The vendor's own API, which takes parameters that compatible servers may refuse. */
  official: boolean;
  contextWindow?: number;
  maxOutputTokens?: number;
  thinking?: boolean;
  effort?: Effort;
  /** How long a reply may make no progress. */
  stallMs?: number;
  /** The environment variable that should hold the key, if it is not set. */
  unsetKeyEnv?: string;
  /** By model id. */
  prices: Record<string, Price>;
}

export interface Provider extends ProviderTraits {
  baseUrl: string;
  apiKey?: string;
  /** Where the key is set, for the message when it is refused. */
  keySetting: string;
}

export function splitModelName(name: string): { provider: string; id: string } {
  const slash = name.indexOf("/");
  return { provider: name.slice(0, Math.max(slash, 0)), id: name.slice(slash + 1) };
}

/** The path, below its base URL, at which Baton's own agent calls a type of provider. */
export const providerPaths = {
  anthropic: "/v1/messages",
  openai: "/chat/completions",
  "openai-responses": "/responses",
} as const;

export function providerAuthHeaders({ type, apiKey }: Provider): Record<string, string> {
  if (!apiKey) return {};
  return type === "anthropic" ? { "x-api-key": apiKey } : { authorization: `Bearer ${apiKey}` };
}

export interface ReplyCall {
  name: string;
  input: Record<string, unknown>;
  /** Why the arguments could not be read, or empty. `input` is then `{}`. */
  problem: string;
  opaque: string;
}

export interface Call extends ReplyCall {
  /** Minted by Baton: unique in the session, and nine letters or digits, which every provider accepts. */
  callId: string;
}

/** Never changed once made, so a wire format can cache its encoding by identity. */
export type Message =
  | { role: "user"; text: string; images: readonly Attachment[] }
  | { role: "assistant"; text: string; thinking: string; opaque: string; calls: readonly Call[] }
  | { role: "tool"; callId: string; output: string; isError: boolean; images: readonly Attachment[] };

export interface ModelRequest {
  system: string;
  /** Each assistant message is followed directly by one result for each of its calls. Any text may be blank. */
  messages: readonly Message[];
  /** The same array from round to round, while the tools are the same. */
  tools: readonly ToolSpec[];
  signal: AbortSignal;
  loadImage(image: Attachment): Promise<Uint8Array>;
  onText(text: string): void;
  onThinking(text: string): void;
  /** The text and thinking so far are void. */
  onRetry(retry: Retry): void;
}

export interface ModelReply {
  text: string;
  thinking: string;
  opaque: string;
  calls: ReplyCall[];
  finishReason: string;
  cutOff: boolean;
  usage: Usage;
}

export interface Model {
  /** PROVIDER/MODEL. */
  readonly name: string;
  /** In tokens. It may have to ask the model's server. Rejects only with the signal's reason. */
  contextWindow(signal: AbortSignal): Promise<number>;
  /** Retries what can be retried. Rejects with a `ModelError`, or with the signal's reason. */
  reply(request: ModelRequest): Promise<ModelReply>;
}

export type ModelErrorCode =
  | "model_auth"
  | "model_refused"
  /** Down or out of reach through every retry. */
  | "model_unavailable"
  | "model_out_of_credit"
  /** A quota, spending cap or rate limit that outlasts the retries. */
  | "model_usage_limit"
  | "context_overflow"
  /** An outside agent crashed, hung or failed its prompt. ACP has no code that would say why. */
  | "agent_failed"
  | "agent_auth";

export class ModelError extends Error {
  override name = "ModelError";
  readonly code: ModelErrorCode;

  constructor(code: ModelErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}
