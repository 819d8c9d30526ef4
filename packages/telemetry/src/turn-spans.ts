import type { Event, EventOf } from "@baton/protocol";
import { type Span, timelineOf } from "@baton/transcript";
import type { Attributes } from "@opentelemetry/api";
import * as genai from "./genai.ts";

/** A turn that has ended. */
export interface TracedTurn {
  sessionId: string;
  /** The trace context of the turn's prompt. */
  traceparent: string;
  itemId: string;
  acceptedAtMs: number;
  /** PROVIDER/MODEL, for a request that failed and so left no record of it. */
  model: string;
  /** The session's. A reply that another agent wrote names that one. */
  agent?: string;
}

export interface TurnSource {
  records(): Promise<Event[]>;
  subagentRecords(childId: string): Promise<Event[]>;
}

export interface Described extends genai.Named {
  kind?: "client" | "consumer";
  /** Where it happened. Absent for a coordinator's work. */
  node?: string;
  /** A word from a short list, for `error.type`. */
  error?: string;
  /** The cause in full. It may quote what a user or a model wrote. */
  detail?: string;
  /** Called only if content is asked for. */
  content?(): Attributes;
}

export interface TurnSpan extends Described {
  startMs: number;
  endMs: number;
  /** A subagent, whose turn belongs below this span. */
  childId?: string;
}

/** A turn's records, by what its timeline refers to. */
class TurnIndex {
  readonly bySeq = new Map<number, Event>();
  readonly uses = new Map<string, EventOf<"tool_use_start">>();
  readonly results = new Map<string, EventOf<"tool_result">>();

  constructor(records: readonly Event[]) {
    for (const record of records) {
      this.bySeq.set(record.seq, record);
      if (record.type === "tool_use_start") this.uses.set(record.callId, record);
      if (record.type === "tool_result") this.results.set(record.callId, record);
    }
  }
}

function describeRecord(record: Event | undefined, model: string): Described | undefined {
  const node = record?.node;
  switch (record?.type) {
    case "assistant_message": {
      const { name, attributes } = genai.chat(record.model);
      Object.assign(attributes, genai.usage(record.usage), genai.response(record), genai.agent(record.agent));
      return { name, attributes, node, kind: "client", content: () => genai.content.reply(record) };
    }
    case "compacted": {
      const { name, attributes } = genai.chat(record.model);
      Object.assign(attributes, genai.usage(record.usage), { "baton.compaction": true });
      return { name, attributes, node, kind: "client" };
    }
    case "error":
      return { ...genai.chat(model), node, kind: "client", error: record.code, detail: record.message };
    case "retry": {
      const attributes = { "baton.retry.attempt": record.attempt, "baton.retry.delay_ms": record.delayMs };
      return { name: "failed attempt", attributes, node, error: "retried", detail: record.message };
    }
    case "checkpoint": {
      const { changedFiles, sentBytes, problem } = record;
      const attributes = { "baton.checkpoint.changed_files": changedFiles, "baton.checkpoint.sent_bytes": sentBytes };
      return { name: "checkpoint", attributes, node, error: problem && "checkpoint_failed", detail: problem };
    }
    case "context":
      return { name: "restore", attributes: {}, node };
    case "user_message":
      return { name: "placement", attributes: { "baton.to_node": node } };
    case "node_changed": {
      const attributes = { "baton.from_node": record.from, "baton.to_node": node, "baton.reason": record.reason };
      return { name: record.reason === "failover" ? "failover" : "hand_off", attributes };
    }
    default:
      return undefined;
  }
}

function describeCall({ kind, node, outcome }: Span, callId: string, index: TurnIndex): Described {
  const use = index.uses.get(callId);
  const { name, attributes } = genai.executeTool(use?.name ?? "", callId);
  if (kind === "approval") {
    return { name: `wait_for_person ${use?.name}`, attributes: { "baton.outcome": outcome || "answered" }, node };
  }
  const content = (): Attributes => genai.content.call(use?.input, index.results.get(callId)?.output);
  return { name, attributes, node, error: outcome, content };
}

/** Records are stamped in whole milliseconds. */
const stampMs = 1;

/** From a coordinator's decision until the node's first work: NATS, and the node catching up on the log. */
function deliveries(spans: readonly TurnSpan[]): TurnSpan[] {
  return spans.flatMap(({ node, attributes, endMs }) => {
    if (node !== undefined) return [];
    const first = spans.find((span) => span.node === attributes["baton.to_node"] && span.startMs > endMs - stampMs);
    // A wait that goes on across the change of node, or a further change, says more about the gap.
    if (!first || spans.some((span) => span.startMs < first.startMs && span.endMs > endMs + stampMs)) return [];
    const messaging = { "messaging.system": "nats", "messaging.operation.type": "process" };
    const times = { startMs: endMs, endMs: Math.max(first.startMs, endMs) };
    return [{ name: "assignment", kind: "consumer" as const, node: first.node, attributes: messaging, ...times }];
  });
}

/** The spans of one turn: its root span, still unnamed, and the root's children. */
export function spansOf(records: readonly Event[], model: string): [Omit<TurnSpan, "name">, TurnSpan[]] {
  const { spans, startedAtMs, durationMs } = timelineOf(records);
  const index = new TurnIndex(records);
  const parts = spans.flatMap((span): TurnSpan[] => {
    const { callId, seq, childId } = span;
    const described = callId ? describeCall(span, callId, index) : describeRecord(index.bySeq.get(seq), model);
    const startMs = startedAtMs + span.startMs;
    return described ? [Object.assign(described, { startMs, endMs: startMs + span.durationMs, childId })] : [];
  });
  const reason = records.find((record) => record.type === "done")?.reason;
  const problem = records.findLast((record) => record.type === "error");
  const prompts = (): string[] => records.flatMap((record) => (record.type === "user_message" ? [record.text] : []));
  const whole = {
    attributes: { "baton.turn": records[0]?.turn, "baton.done.reason": reason },
    startMs: startedAtMs,
    endMs: startedAtMs + durationMs,
    error: reason === "completed" || reason === "stopped" ? undefined : (problem?.code ?? reason),
    detail: problem?.message,
    content: (): Attributes => genai.content.prompts(prompts()),
  };
  return [whole, [...parts, ...deliveries(parts)]];
}
