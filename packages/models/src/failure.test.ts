import { expect, test } from "vitest";
import { connectionFailure, httpFailure, retryDelayMs } from "./failure.ts";

const error = (message: string, code?: string) => JSON.stringify({ error: { message, code } });

test.each([
  [400, error("Too much", "context_length_exceeded"), "context_overflow", false],
  [
    400,
    JSON.stringify({ object: "error", code: 400, message: "maximum context length is 8192" }),
    "context_overflow",
    false,
  ],
  [500, error("the request exceeds the available context size"), "context_overflow", false],
  [400, error("input length and `max_tokens` exceed context limit"), "context_overflow", false],
  [413, "<html>", "context_overflow", false],
  [429, error("Too many tokens a minute: reduce the length of the prompt"), "model_usage_limit", true],
  [429, error("Check your plan", "insufficient_quota"), "model_out_of_credit", false],
  [429, error("Raise the limit", "project_spend_limit_exceeded"), "model_usage_limit", false],
  [
    429,
    JSON.stringify({ error: { details: { error_code: "enforced_spend_limit_reached" } } }),
    "model_usage_limit",
    false,
  ],
  [429, JSON.stringify({ error: { details: { error_code: "ramp_limit_exceeded" } } }), "model_usage_limit", true],
  [502, "<html>", "model_unavailable", true],
  [200, error("Upstream is busy"), "model_unavailable", true],
  [400, error("Your credit balance is too low to access the Anthropic API."), "model_out_of_credit", false],
  [402, error("This request requires more credits"), "model_out_of_credit", false],
  [400, error("You have reached your specified API usage limits."), "model_usage_limit", false],
  [403, error("Key limit exceeded (monthly limit)"), "model_usage_limit", false],
  [403, error("Your API key does not have permission"), "model_auth", false],
  [400, error("API key not valid. Please pass a valid API key."), "model_auth", false],
  [403, error("Country, region, or territory not supported"), "model_refused", false],
  [403, error("Project `p` does not have access to model `m`"), "model_refused", false],
  [403, "<html>Blocked by the firewall", "model_refused", false],
  [401, JSON.stringify({ code: "unauthenticated", message: "This node was removed" }), "model_refused", false],
  [503, JSON.stringify({ code: "unavailable", message: "Restarting" }), "model_unavailable", true],
])("%i %s", (status, body, code, isRetried) => {
  const failure = httpFailure(status, {}, body);
  expect([failure.code, failure.retries > 0]).toEqual([code, isRetried]);
});

test.each([
  [{ "retry-after": "2" }, 2000],
  [{ "retry-after": "2", "retry-after-ms": "1500" }, 1500],
  [{ "retry-after": "Wed, 21 Oct 2015 07:28:00 GMT" }, 500],
  [{ "retry-after": "0" }, 500],
  [{ "retry-after": "soon" }, 500],
  [{}, 500],
])("the wait after %j", (headers, ms) => expect(retryDelayMs(httpFailure(429, headers, ""), 0, 0)).toBe(ms));

test.each([
  [JSON.stringify([{ error: { message: "Quota", details: [{ retryDelay: "34s" }] } }]), 34_000],
  [error("You exceeded your current quota. Please retry in 12.5s."), 12_500],
  [error("Please try again in 1m2.5s. Visit the docs"), 62_500],
  [error("Please retry after 20 seconds."), 20_000],
  [error("Please try again in 820ms."), 820],
  [error("Please try again in 20ms."), 500],
  [error("Please try again in 7h12m."), undefined],
  [error("Please try again in a moment."), 500],
])("the wait after %s", (body, ms) => expect(retryDelayMs(httpFailure(429, {}, body), 0, 0)).toBe(ms));

test.each([
  [500, "false", false],
  [429, "false", false],
  [400, "true", true],
])("after %i with x-should-retry: %s", (status, said, isRetried) => {
  expect(httpFailure(status, { "x-should-retry": said }, error("No")).retries > 0).toBe(isRetried);
});

test("retries outlast a coordinator's restart", () => {
  const failure = connectionFailure(new Error("connect ECONNREFUSED"), "http://127.0.0.1:1");
  const waits = Array.from({ length: 100 }, (_, retries) => retryDelayMs(failure, retries, 0) ?? 0);
  expect(waits.reduce((sum, ms) => sum + ms)).toBeGreaterThan(30_000);
  expect(waits.at(-1)).toBe(0);
});
