import { setTimeout as sleep } from "node:timers/promises";
import {
  addUsage,
  limits,
  type Model,
  ModelError,
  type ModelReply,
  type ModelRequest,
  noUsage,
  type ProviderTraits,
  providerPaths,
  splitModelName,
  type Usage,
  version,
} from "@baton/protocol";
import { EnvHttpProxyAgent } from "undici";
import { anthropic } from "./anthropic/index.ts";
import { type Endpoint, exchange } from "./exchange.ts";
import { forgetServerFacts, type ModelFacts, modelFacts, unpricedProblem } from "./facts/facts.ts";
import { checkFits, checkWasWhole } from "./facts/truncation.ts";
import { Failure, retryDelayMs } from "./failure.ts";
import { encodeOpaque } from "./opaque.ts";
import { openai } from "./openai/index.ts";
import { blamedTool, refusedSoFar, toolHash, without } from "./refused-tools.ts";
import { announcementOf, isHistoryRepair, type Repairs, repairsFor } from "./repairs.ts";
import { ReplyBuilder } from "./reply-builder.ts";
import { responses } from "./responses/index.ts";
import type { Target } from "./target.ts";
import { unusable } from "./unusable.ts";
import type { Wire } from "./wire.ts";

export interface ModelOptions {
  /** PROVIDER/MODEL. */
  name: string;
  traits: ProviderTraits;
  /** The provider's own, or the relay's. */
  baseUrl: string;
  isRelayed?: boolean;
  /** Credentials. Their values are kept out of error messages. */
  headers: Record<string, string>;
  keySetting: string;
  dispatcher?: Endpoint["dispatcher"];
}

/** Logs and shows a retry. */
type Announce = (message: string, delayMs?: number) => void;

const wires: Record<ProviderTraits["type"], Wire> = { anthropic, openai, "openai-responses": responses };
/** HTTPS_PROXY applies. A local model is plain HTTP, and is never sent to a proxy. */
export const sharedDispatcher = new EnvHttpProxyAgent({ httpProxy: "" });
/** By target: the repairs that its endpoint has turned out to need. */
const learned = new Map<string, Repairs>();

export function createModel(options: ModelOptions): Model & Pick<HttpModel, "costUsd" | "requirePrice"> {
  return new HttpModel(options);
}

class HttpModel implements Model {
  readonly name: string;
  readonly #options: ModelOptions & Pick<Endpoint, "dispatcher">;
  readonly #wire: Wire;
  readonly #target: Target;
  readonly #endpoint: Endpoint;

  constructor(options: ModelOptions) {
    const { name, traits, baseUrl, headers, dispatcher = sharedDispatcher } = options;
    const { id } = splitModelName(name);
    const { origin, pathname } = new URL(baseUrl);
    this.name = name;
    this.#options = { ...options, dispatcher };
    this.#wire = wires[traits.type];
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

  async contextWindow(signal: AbortSignal): Promise<number> {
    return (await this.#facts(signal)).contextWindow;
  }

  /** Of one request. Undefined if the model has no known price. */
  async costUsd(tokens: Omit<Usage, "costUsd">, signal: AbortSignal): Promise<number | undefined> {
    return (await this.#facts(signal)).costUsd(tokens);
  }

  async requirePrice(signal: AbortSignal): Promise<void> {
    if ((await this.#facts(signal)).isUnpriced) throw new ModelError("model_refused", unpricedProblem(this.name));
  }

  /** Asks until the reply holds an answer or a call, telling the model what was wrong with the last one. */
  async reply(request: ModelRequest): Promise<ModelReply> {
    const { unsetKeyEnv } = this.#target.traits;
    if (unsetKeyEnv) {
      const step = "Set it on the machine whose config names this provider, and start Baton there again.";
      throw new ModelError("model_auth", `${this.name} needs a key, but ${unsetKeyEnv} is not set. ${step}`);
    }
    let attempt = 0;
    const announce: Announce = (message, delayMs = 0) => request.onRetry({ attempt: ++attempt, delayMs, message });
    let asked = request;
    let discarded: Usage = noUsage;
    for (let corrections = 0; ; corrections++) {
      const { builder, reply } = await this.#complete(asked, announce);
      const fault = unusable(builder, request.tools, this.#target);
      if (!fault) return { ...reply, usage: addUsage(reply.usage, discarded) };
      const message = `${this.name} ${fault.problem}.`;
      if (corrections === limits.modelCorrections) throw new ModelError("model_refused", `${message} ${fault.advice}`);
      announce(message);
      // Input tokens also measure the history, so only the last request's are reported.
      discarded = addUsage(discarded, {
        ...noUsage,
        outputTokens: reply.usage.outputTokens,
        costUsd: reply.usage.costUsd,
      });
      asked = { ...request, messages: [...request.messages, ...fault.correction] };
    }
  }

  /** Asks until a reply arrives whole, repairing a request that is refused and waiting out a passing fault. */
  async #complete(whole: ModelRequest, announce: Announce): Promise<{ builder: ReplyBuilder; reply: ModelReply }> {
    const refusedTools = refusedSoFar(whole.messages, this.#target);
    let request = { ...whole, tools: without(whole.tools, refusedTools) };
    let repairs = learned.get(this.#target.key) ?? [];
    let body = await this.#wire.encode(request, this.#target, repairs);
    for (let retries = 0; ; ) {
      const facts = await this.#facts(request.signal);
      const builder = new ReplyBuilder(request);
      const reader = this.#wire.reader(builder);
      try {
        if (facts.truncatesAt) checkFits(request, facts.truncatesAt);
        await exchange(this.#endpoint, body, builder, reader, request.signal);
        if (facts.truncatesAt) checkWasWhole(request, facts.truncatesAt, builder.tokens?.inputTokens ?? 0);
        const opaque = this.#keep(reader.opaque(), repairs, refusedTools);
        return { builder, reply: builder.toReply(this.#target, opaque, facts) };
      } catch (failure) {
        if (!(failure instanceof Failure)) throw failure;
        const message = this.#explain(failure);
        const blamed = failure.mayBlameRequest && builder.size === 0 && blamedTool(failure.message, request.tools);
        if (blamed) {
          refusedTools.push(toolHash(blamed));
          request = { ...whole, tools: without(whole.tools, refusedTools) };
          body = await this.#wire.encode(request, this.#target, repairs);
          announce(`${message} Going on without the tool ${blamed.name}.`);
          continue;
        }
        const repaired = builder.size === 0 && (await this.#repair(request, failure, repairs, body));
        if (repaired) {
          ({ repairs, body } = repaired);
          const consequence = announcementOf(repairs, this.#target.traits);
          if (consequence) announce(`${message} ${consequence}`);
          continue;
        }
        forgetServerFacts(this.#target);
        const delayMs = retryDelayMs(failure, retries, Math.random());
        if (delayMs === undefined) throw new ModelError(failure.code, message + this.#nextStep(failure, retries));
        retries++;
        announce(message, delayMs);
        await sleep(delayMs, undefined, { signal: request.signal }).catch(() => request.signal.throwIfAborted());
      }
    }
  }

  /** Other sessions may wait for the same answer, so an abort only stops this one waiting. */
  #facts(signal: AbortSignal): Promise<ModelFacts> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const abort = (): void => reject(signal.reason);
      signal.addEventListener("abort", abort);
      modelFacts(this.#target, this.#options, this.#options.isRelayed ?? false)
        .then(resolve, reject)
        .finally(() => signal.removeEventListener("abort", abort));
    });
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

  /** Remembers the repairs that worked: the endpoint's in this process, and the history's in the reply's opaque data. */
  #keep(data: unknown, repairs: Repairs, refusedTools: string[]): string {
    const ofEndpoint = repairs.filter((repair) => !isHistoryRepair(repair));
    if (ofEndpoint.length > 0) learned.set(this.#target.key, ofEndpoint);
    const unlessEmpty = <Item>(list: Item[]): Item[] | undefined => (list.length > 0 ? list : undefined);
    return encodeOpaque(this.#target, {
      data,
      repairs: unlessEmpty(repairs.filter(isHistoryRepair)),
      refusedTools: unlessEmpty(refusedTools),
    });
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

  #nextStep({ code, advice, retries: allowed, retryAfterMs = 0 }: Failure, retries: number): string {
    if (advice) return ` ${advice}`;
    if (code === "model_auth") return ` Check the key in ${this.#options.keySetting}.`;
    if (retryAfterMs > limits.modelRetry.maxRetryAfterMs)
      return ` It asks to be tried again in ${Math.ceil(retryAfterMs / 1000)} s.`;
    return retries > 0 && allowed > 0 ? ` Gave up after ${retries + 1} attempts.` : "";
  }
}
