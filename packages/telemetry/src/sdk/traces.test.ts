import { eventFromJson } from "@baton/protocol";
import { afterEach, expect, test, vi } from "vitest";
import { startCollector } from "../../../../test/support/servers/collector.ts";
import type { Encoding } from "../settings.ts";
import { traceIdOf } from "../traceparent.ts";
import { Traces } from "./traces.ts";

afterEach(() => vi.unstubAllEnvs());

const startMs = 1_700_000_000_000;
const turn = { sessionId: "s", itemId: "item", traceparent: "", acceptedAtMs: startMs, model: "p/m" };
const rows: [atMs: number, type: string, fields: object][] = [
  [5, "user_message", { text: "secret prompt", acceptedAtMs: startMs }],
  [100, "assistant_message", { text: "secret reply", model: "p/m", durationMs: 90 }],
  [100, "tool_use_start", { callId: "c", name: "bash", input: { command: "secret command" } }],
  [100, "approval_requested", { callId: "c", summary: "secret summary" }],
  [300, "answered", { answer: { callId: "c", decision: "once" } }],
  [300, "call_started", { callId: "c" }],
  [350, "tool_result", { callId: "c", status: "error", output: "secret output".repeat(5000), durationMs: 50 }],
  [360, "retry", { attempt: 1, delayMs: 100, message: "secret echo" }],
  [500, "error", { code: "model_unavailable", message: "secret refusal" }],
  [500, "done", { reason: "failed" }],
];
const records = rows.map(([atMs, type, fields], index) => {
  const json = { type, sessionId: "s", seq: index + 1, node: "a", atMs: startMs + atMs, ...fields };
  return eventFromJson(json);
});

async function exported({ content = false, traceparent = "", encoding = "http/json" as Encoding } = {}) {
  const collector = await startCollector();
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url);
  const traces = new Traces({ role: "coordinator", instance: "one" }, encoding, content);
  const read = vi.fn(async () => records);
  await traces.exportTurn({ ...turn, traceparent }, { records: read, subagentRecords: read });
  await traces.stop();
  collector.close();
  return { ...collector, read, text: collector.requests.map(({ body }) => body).join() };
}

test("a failed turn's spans have their times and error types, and none of its words", async () => {
  const { spans, text } = await exported();
  const msOf = (nanos: string) => Math.round(Number(nanos) / 1e6) - startMs;
  expect(
    spans().map((span) => [
      span.name,
      msOf(span.startTimeUnixNano),
      msOf(span.endTimeUnixNano),
      span.attributes["error.type"],
    ]),
  ).toEqual([
    ["invoke_agent baton", 0, 500, "model_unavailable"],
    ["placement", 0, 5, undefined],
    ["chat m", 10, 100, undefined],
    ["wait_for_person bash", 100, 300, undefined],
    ["execute_tool bash", 300, 350, "error"],
    ["failed attempt", 350, 360, "retried"],
    ["chat m", 460, 500, "model_unavailable"],
    ["assignment", 5, 10, undefined],
  ]);
  expect(text).not.toContain("secret");
});

test("content is sent when asked for, and cut", async () => {
  const { text } = await exported({ content: true });
  for (const word of ["prompt", "reply", "command", "output", "refusal"]) expect(text).toContain(`secret ${word}`);
  expect(text.length).toBeLessThan(20_000);
});

test("protobuf carries the trace id that the logs name", async () => {
  const [request] = (await exported({ encoding: "http/protobuf" })).requests;
  expect(request?.type).toBe("application/x-protobuf");
  expect(request?.body.includes(traceIdOf(turn), 0, "hex")).toBe(true);
});

test.each([
  ["its caller", "parentbased_always_on", `00-${"a".repeat(32)}-${"b".repeat(16)}-00`],
  ["the sampler", "always_off", ""],
])("a turn that %s leaves out is not even read", async (_, sampler, traceparent) => {
  vi.stubEnv("OTEL_TRACES_SAMPLER", sampler);
  const { read, requests } = await exported({ traceparent });
  expect([read.mock.calls, requests]).toEqual([[], []]);
});
