import { setTimeout as sleep } from "node:timers/promises";
import {
  limits,
  type Model,
  ModelError,
  type ModelReply,
  type ModelRequest,
  type ProviderTraits,
  providerPaths,
  splitModelName,
  version,
} from "@baton/protocol";
import { EnvHttpProxyAgent } from "undici";
import { anthropic } from "./anthropic/index.ts";
import { type Endpoint, exchange } from "./exchange.ts";
import { Failure, retryDelayMs } from "./failure.ts";
import { seal } from "./opaque.ts";
import { openai } from "./openai/index.ts";
import { isHistoryRepair, type Repairs, repairsFor } from "./repairs.ts";
import { ReplyBuilder } from "./reply-builder.ts";
import { responses } from "./responses/index.ts";
import type { Target, Wire } from "./wire.ts";

export interface ModelOptions {
  /** PROVIDER/MODEL. */
  name: string;
  traits: ProviderTraits;
  /** The provider's own, or the relay's. */
  baseUrl: string;
  /** Credentials. Their values are kept out of error messages. */
  headers: Record<string, string>;
  keySetting: string;
  dispatcher?: Endpoint["dispatcher"];
}

const wires: Record<ProviderTraits["type"], Wire> = { anthropic, openai, "openai-responses": responses };
/** HTTPS_PROXY applies. A local model is plain HTTP, and is never sent to a proxy. */
const sharedDispatcher = new EnvHttpProxyAgent({ httpProxy: "" });
/** By target: the repairs that its endpoint has turned out to need. */
const learned = new Map<string, Repairs>();

export function createModel(options: ModelOptions): Model {
  return new HttpModel(options);
}

class HttpModel implements Model {
  readonly name: string;
  readonly contextWindow: number;
  readonly #options: ModelOptions;
  readonly #wire: Wire;
  readonly #target: Target;
  readonly #endpoint: Endpoint;

  constructor(options: ModelOptions) {
    const { name, traits, baseUrl, headers, dispatcher = sharedDispatcher } = options;
    const { id } = splitModelName(name);
    const { origin, pathname } = new URL(baseUrl);
    this.name = name;
    this.#options = options;
    this.#wire = wires[traits.type];
    this.contextWindow = traits.contextWindow ?? this.#wire.defaultContextWindow(id);
    this.#target = { id, traits, key: `${traits.fingerprint}/${id}` };
    this.#endpoint = {
      dispatcher,
      origin,
      path: pathname.replace(/\/$/, "") + providerPaths[traits.type],
      headers: {
        "content-type": "application/json",
        "user-agent": `baton/${version}`,
        ...this.#wire.headers,
        ...headers,
      },
      stallMs: traits.stallMs ?? limits.modelStall.ms,
    };
  }

  async reply(request: ModelRequest): Promise<ModelReply> {
    const { unsetKeyEnv } = this.#target.traits;
    if (unsetKeyEnv) {
      const step = "Set it on the machine whose config names this provider, and start Baton there again.";
      throw new ModelError("model_auth", `${this.name} needs a key, but ${unsetKeyEnv} is not set. ${step}`);
    }
    let repairs = learned.get(this.#target.key) ?? [];
    let body = await this.#wire.encode(request, this.#target, repairs);
    for (let retries = 0; ; ) {
      const builder = new ReplyBuilder(request);
      const reader = this.#wire.reader(builder);
      try {
        await exchange(this.#endpoint, body, builder, reader, request.signal);
        return this.#accept(builder, reader.opaque(), repairs);
      } catch (failure) {
        if (!(failure instanceof Failure)) throw failure;
        const repaired = builder.size === 0 && (await this.#repair(request, failure, repairs, body));
        if (repaired) ({ repairs, body } = repaired);
        // Parameters are put right in silence, but the user should know that the model won't see an image.
        if (repaired && repairs.at(-1) !== "drop_images") continue;

        const delayMs = repaired ? 0 : retryDelayMs(failure, retries, Math.random());
        const message = this.#explain(failure);
        if (delayMs === undefined) throw new ModelError(failure.code, message + this.#nextStep(failure, retries));
        request.onRetry({
          attempt: ++retries,
          delayMs,
          message: repaired ? `${message} Going on without images.` : message,
        });
        await sleep(delayMs, undefined, { signal: request.signal }).catch(() => request.signal.throwIfAborted());
      }
    }
  }

  /** The first repair that the refusal points to and that changes the request. */
  async #repair(
    request: ModelRequest,
    failure: Failure,
    applied: Repairs,
    refused: Buffer,
  ): Promise<{ repairs: Repairs; body: Buffer } | undefined> {
    if (!failure.mayBlameRequest) return undefined;
    for (const repair of repairsFor(failure.message)) {
      if (applied.includes(repair)) continue;
      const repairs = [...applied, repair];
      const body = await this.#wire.encode(request, this.#target, repairs);
      if (!body.equals(refused)) return { repairs, body };
    }
    return undefined;
  }

  #accept(builder: ReplyBuilder, data: unknown, repairs: Repairs): ModelReply {
    if (repairs.length > 0)
      learned.set(
        this.#target.key,
        repairs.filter((repair) => !isHistoryRepair(repair)),
      );
    const ofHistory = repairs.filter(isHistoryRepair);
    return builder.toReply(
      this.#target,
      seal(this.#target, { data, repairs: ofHistory.length > 0 ? ofHistory : undefined }),
    );
  }

  #explain(failure: Failure): string {
    let said = failure.message;
    for (const value of Object.values(this.#options.headers)) {
      const secret = value.replace(/^Bearer /, "");
      // Local servers are given stand-ins such as "x", which are no secret and occur in ordinary words.
      if (secret.length >= 8) said = said.replaceAll(secret, "[key]");
    }
    return `${this.name} ${said.slice(0, limits.modelErrorChars.shown).replace(/\s+/g, " ").replace(/[. ]$/, "")}.`;
  }

  #nextStep({ code, retryAfterMs = 0 }: Failure, retries: number): string {
    if (code === "model_auth") return ` Check the key in ${this.#options.keySetting}.`;
    if (retryAfterMs > limits.modelRetry.maxRetryAfterMs)
      return ` It asks to be tried again in ${Math.ceil(retryAfterMs / 1000)} s.`;
    return code === "model_unavailable" && retries > 0 ? ` Gave up after ${retries + 1} attempts.` : "";
  }
}
