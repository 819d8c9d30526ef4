import { type EventOf, eventFromJson, UserMessage } from "@baton/protocol";
import { afterEach, expect, test, vi } from "vitest";
import { startCollector } from "../../../../test/support/servers/collector.ts";
import type { Protocol } from "../settings.ts";
import { isSampled, parseTraceparent, traceparentOfCall } from "../traceparent.ts";
import { TurnSpans } from "../turn-spans.ts";
import { Traces } from "./traces.ts";

afterEach(() => vi.unstubAllEnvs());

const startMs = 1_700_000_000_000;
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

async function exported({ content = false, traceparent = "", protocol = "http/json" as Protocol, status = 200 } = {}) {
  const collector = await startCollector(protocol === "grpc" ? "grpc" : "http");
  collector.state.status = status;
  vi.stubEnv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url);
  const traces = new Traces({ role: "coordinator", instance: "one" }, protocol, content, () => {});
  const turnSpan = traces.spanOfTurn("s", UserMessage.create({ itemId: "item", traceparent }));
  const fold = new TurnSpans({ agent: "baton", model: "p/m" }, {
    ...records[0],
    traceparent,
    turnSpan,
  } as EventOf<"user_message">);
  const isSettled = await traces.send(records.flatMap((record) => fold.apply(record)));
  await traces.stop();
  collector.close();
  return { ...collector, turnSpan, isSettled, text: collector.requests.map(({ body }) => body).join() };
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
    ["placement", 0, 5, undefined],
    ["invoke_agent baton", 0, 500, "model_unavailable"],
    ["assignment", 5, 10, undefined],
    ["chat m", 10, 100, undefined],
    ["wait_for_person bash", 100, 300, undefined],
    ["execute_tool bash", 300, 350, "error"],
    ["failed attempt", 350, 360, "retried"],
    ["chat m", 460, 500, "model_unavailable"],
  ]);
  expect(text).not.toContain("secret");
});

test("content is sent when asked for, and cut", async () => {
  const { text } = await exported({ content: true });
  for (const word of ["prompt", "reply", "command", "output", "refusal"]) expect(text).toContain(`secret ${word}`);
  expect(text.length).toBeLessThan(20_000);
});

test.each([
  ["http/protobuf", "application/x-protobuf"],
  ["grpc", "application/grpc"],
] as const)("%s carries the turn's trace id", async (protocol, type) => {
  const { requests, turnSpan, isSettled } = await exported({ protocol });
  expect([isSettled, requests[0]?.type]).toEqual([true, type]);
  expect(requests[0]?.body.includes(parseTraceparent(turnSpan)?.traceId as string, 0, "hex")).toBe(true);
});

test("spans that are sent twice have the same ids, and a command is given that of its call", async () => {
  const [first, second] = [await exported(), await exported()];
  expect(second.spans()).toEqual(first.spans());
  expect(new Set(first.spans().map(({ spanId }) => spanId)).size).toBe(8);
  const { traceId, spanId } = first.spans().find(({ name }) => name === "execute_tool bash") ?? {};
  expect(traceparentOfCall({ traceparent: "", turnSpan: first.turnSpan }, "c")).toBe(`00-${traceId}-${spanId}-01`);
});

test.each([
  [400, true],
  [401, false],
  [500, false],
])("after a %i, whether the spans are done with is %s", async (status, expected) => {
  expect((await exported({ status })).isSettled).toBe(expected);
});

test.each([
  ["its caller", "parentbased_always_on", `00-${"a".repeat(32)}-${"b".repeat(16)}-00`],
  ["the sampler", "always_off", ""],
])("a turn that %s leaves out is marked so", async (_, sampler, traceparent) => {
  vi.stubEnv("OTEL_TRACES_SAMPLER", sampler);
  const { turnSpan, requests } = await exported({ traceparent });
  expect([isSampled(turnSpan), requests]).toEqual([false, []]);
});
