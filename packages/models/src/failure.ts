import { errorStatuses, limits, type ModelErrorCode } from "@baton/protocol";
import { backoffMs } from "@baton/runtime";
import { isObject, parseJson } from "./json.ts";

export type Headers = Record<string, string | string[] | undefined>;

/** Why one attempt failed. The message follows the model's name in a sentence. */
export class Failure extends Error {
  override name = "Failure";
  readonly code: ModelErrorCode;
  /** The most retries that this failure allows. */
  retries: number;
  readonly retryAfterMs?: number;
  /** The message may name a part of the request that the provider refuses, so a repair is worth trying. */
  mayBlameRequest = false;
  /** The next step for the user, where the code doesn't imply one. */
  advice?: string;

  constructor(code: ModelErrorCode, message: string, retries = 0, retryAfterMs?: number) {
    super(message);
    this.code = code;
    this.retries = retries;
    this.retryAfterMs = retryAfterMs;
  }
}

export function transient(message: string, retryAfterMs?: number): Failure {
  return new Failure("model_unavailable", message, limits.modelRetry.retries, retryAfterMs);
}

/** A filter can end a reply at any point. What came before is no answer, and its calls must not run. */
export function declined(why?: string | null): Failure {
  const reason = why ? ` (${why.replace(/\.$/, "")})` : "";
  return new Failure(
    "model_refused",
    `declined to answer${reason}. Rephrase the prompt, or pick another model with /model`,
  );
}

// Few servers have an error code for an overflow, so the message is matched.
const overflow =
  /context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length|input token count.{0,20}exceeds|reduce the length of|exceeded model token limit/i;
// These come with a status of 400, 403 or 429, and no short wait will mend them.
const outOfCredit =
  /insufficient[_ ](quota|balance|credits)|credit[_ ]balance[_ ](exhausted|is too low)|billing_error|used all available credits/i;
const usageLimit = /(spend|usage)_limit_(reached|exceeded)|specified (workspace )?API usage limits|key limit exceeded/i;
/** A 403 may as well be about the model, the region, a filter or a proxy. */
const blamesKey = /api.?key|credential|authenticat|invalid.{0,10}token|token.{0,20}(invalid|expired)/i;
/** The Responses API reports these inside a stream, where other errors are worth a retry. */
const policyRefusal = /"(invalid_prompt|bio_policy|cyber_policy|data_residency_mismatch)"/;
/** Google answers a wrong key with 400. */
const invalidKey = /API_KEY_INVALID|API key not valid|pass a valid API key/;

/** An HTTP reply that is not a stream. */
export function httpFailure(status: number, headers: Headers, body: string): Failure {
  const json = parseJson(body);
  const said = `answered ${status}: ${describe(json) || body.trim() || "no reason given"}`;
  // An error from the relay itself is about this node's credential, not the provider's key.
  if (
    isObject(json) &&
    !json.error &&
    Object.hasOwn(errorStatuses, String(json.code)) &&
    status < 500 &&
    status !== 429
  ) {
    return new Failure(json.code === "too_large" ? "context_overflow" : "model_refused", said);
  }
  if (status < 400 && !(isObject(json) && json.error)) {
    const what = headers.location ? `a redirect to ${headers.location}` : headers["content-type"];
    if (String(what).includes("event-stream")) return transient("sent an empty reply");
    return new Failure("model_refused", `answered with ${what ?? "nothing"}, not a stream. Check its base_url`);
  }
  const failure = classify(status, said, body, retryAfterMs(headers));
  // The vendors' SDKs let this header override the status.
  if (headers["x-should-retry"] === "true") failure.retries = limits.modelRetry.retries;
  if (headers["x-should-retry"] === "false") failure.retries = 0;
  return failure;
}

/** An error that arrives inside a stream. */
export function streamFailure(event: object, data: string): Failure {
  const { read } = limits.modelErrorChars;
  return classify(200, `failed mid-reply: ${(describe(event) || data).slice(0, read)}`, data.slice(0, read));
}

function classify(status: number, said: string, body: string, headerDelayMs?: number): Failure {
  if (usageLimit.test(body)) return new Failure("model_usage_limit", said);
  if (status === 402 || outOfCredit.test(body)) return new Failure("model_out_of_credit", said);
  if (status === 401 || (status === 403 ? blamesKey : invalidKey).test(body)) return new Failure("model_auth", said);
  if (status === 403) {
    const advice = "The account may lack access to this model, or a filter, proxy or regional block may be in the way.";
    return Object.assign(new Failure("model_refused", said), { advice });
  }
  const retryAfter = headerDelayMs ?? statedDelayMs(body);
  if (status === 429 || (status === 200 && /rate_limit|"code": ?429/.test(body)))
    return new Failure("model_usage_limit", said, limits.modelRetry.retries, retryAfter);
  if (status === 408 || status === 409 || status > 500) return transient(said, retryAfter);
  if (status === 413 || overflow.test(body)) return new Failure("context_overflow", said);
  if (policyRefusal.test(body)) return new Failure("model_refused", said);
  // Local servers answer 500 to a request that their chat template refuses.
  const failure = status < 400 || status === 500 ? transient(said, retryAfter) : new Failure("model_refused", said);
  failure.mayBlameRequest = true;
  return failure;
}

export function connectionFailure(error: Error & { code?: string }, origin: string): Failure {
  // A failure to reach any of a name's addresses has a code but no message.
  const said = `failed on the connection to ${origin}: ${error.message || error.code}`;
  const lasts = /CERT|ERR_SSL|UNABLE_TO_VERIFY|INVALID_ARG/.test(error.code ?? "");
  return lasts ? new Failure("model_unavailable", said) : transient(said);
}

function describe(json: unknown): string {
  if (typeof json === "string") return json;
  if (Array.isArray(json)) return describe(json[0]);
  if (!isObject(json)) return "";
  // OpenRouter keeps the words of the provider behind it in `metadata.raw`.
  const upstream = isObject(json.metadata) ? describe(json.metadata.raw) : "";
  return describe(json.error) || `${describe(json.message)} ${upstream}`.trim();
}

function retryAfterMs(headers: Headers): number | undefined {
  const after = String(headers["retry-after"]);
  const readings = [Number(headers["retry-after-ms"]), Number(after) * 1000, Date.parse(after) - Date.now()];
  // Zero, or a date that is past by this machine's clock, would spend every retry at once.
  return readings.find((ms) => ms > 0);
}

const unitMs: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Google has a field for the delay. OpenAI, Azure and Groq give it in a sentence, as in "try again in 6m0s". */
function statedDelayMs(body: string): number | undefined {
  const stated = /(?:"retryDelay": ?"|(?:try again|retry) (?:in|after) )((?:\d[\d.]{0,12} ?[a-z]{1,12} ?){1,3})/i.exec(
    body,
  );
  let total = 0;
  for (const [, count, unit = ""] of stated?.[1]?.toLowerCase().matchAll(/([\d.]+) ?([a-z]+)/g) ?? []) {
    total += Number(count) * (unitMs[/^(ms|milli)/.test(unit) ? "ms" : unit.charAt(0)] ?? 0);
  }
  // A very short delay would use up every retry at once, so the growing backoff is used instead.
  return total > limits.modelRetry.firstMs ? Math.ceil(total) : undefined;
}

/** The wait before the next attempt, or nothing if there should be none. `jitter` is from 0 to 1. */
export function retryDelayMs(failure: Failure, retriesSoFar: number, jitter: number): number | undefined {
  const { maxRetryAfterMs } = limits.modelRetry;
  if (retriesSoFar >= failure.retries || (failure.retryAfterMs ?? 0) > maxRetryAfterMs) return undefined;
  return Math.round(failure.retryAfterMs ?? backoffMs(limits.modelRetry, retriesSoFar, jitter));
}
