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
  [429, error("Too many tokens a minute: reduce the length of the prompt"), "model_unavailable", true],
  [429, error("Check your plan", "insufficient_quota"), "model_refused", false],
  [429, error("Raise the limit", "project_spend_limit_exceeded"), "model_refused", false],
  [429, JSON.stringify({ error: { details: { error_code: "enforced_spend_limit_reached" } } }), "model_refused", false],
  [429, JSON.stringify({ error: { details: { error_code: "ramp_limit_exceeded" } } }), "model_unavailable", true],
  [502, "<html>", "model_unavailable", true],
  [200, error("Upstream is busy"), "model_unavailable", true],
  [403, error("No"), "model_auth", false],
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
