import { errorStatuses, limits, type ModelErrorCode } from "@baton/protocol";
import { backoffMs } from "@baton/runtime";
import { isObject, parseJson } from "./json.ts";

export type Headers = Record<string, string | string[] | undefined>;

/** Why one attempt failed. The message follows the model's name in a sentence. */
export class Failure extends Error {
  override name = "Failure";
  readonly code: ModelErrorCode;
  /** How many retries a request may have had and still get another. */
  retries: number;
  readonly retryAfterMs?: number;
  /** The provider's words may say what it can't take in the request, and so are worth reading for a repair. */
  mayBlameRequest = false;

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

// Few servers have a code for these, so their words must do.
const overflow =
  /context[ _](length|window|size|limit)|(prompt|input) (is )?too long|maximum (prompt|model) length|input token count.{0,20}exceeds|reduce the length of|exceeded model token limit/i;
// Both vendors send these as a 429, which no wait will mend.
const outOfCredit = /insufficient_quota|credit_balance_exhausted|_(spend|usage)_limit_(reached|exceeded)/;

/** An HTTP reply that is not a stream. */
export function httpFailure(status: number, headers: Headers, body: string): Failure {
  const json = parseJson(body);
  const said = `answered ${status}: ${describe(json) || body.trim() || "no reason given"}`;
  // The relay's own faults are about this node, not about the provider's key.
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
  // The vendors' own clients put this above the status.
  if (headers["x-should-retry"] === "true") failure.retries = limits.modelRetry.retries;
  if (headers["x-should-retry"] === "false") failure.retries = 0;
  return failure;
}

/** An error that arrives inside a stream. */
export function streamFailure(event: object, data: string): Failure {
  const { read } = limits.modelErrorChars;
  return classify(200, `failed mid-reply: ${(describe(event) || data).slice(0, read)}`, data.slice(0, read));
}

function classify(status: number, said: string, body: string, retryAfter?: number): Failure {
  if (status === 401 || status === 403) return new Failure("model_auth", said);
  if (outOfCredit.test(body)) return new Failure("model_refused", said);
  if (status === 408 || status === 409 || status === 429 || status > 500) return transient(said, retryAfter);
  if (status === 413 || overflow.test(body)) return new Failure("context_overflow", said);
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

/** The wait before the next attempt, or nothing if there should be none. `jitter` is from 0 to 1. */
export function retryDelayMs(failure: Failure, retriesSoFar: number, jitter: number): number | undefined {
  const { maxRetryAfterMs } = limits.modelRetry;
  if (retriesSoFar >= failure.retries || (failure.retryAfterMs ?? 0) > maxRetryAfterMs) return undefined;
  return Math.round(failure.retryAfterMs ?? backoffMs(limits.modelRetry, retriesSoFar, jitter));
}
