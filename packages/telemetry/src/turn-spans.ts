import type { Event, EventOf } from "@baton/protocol";
import { type Span, TimelineFold } from "@baton/transcript";
import type { Attributes, SpanContext } from "@opentelemetry/api";
import * as genai from "./genai.ts";
import { childSpanId, parseTraceparent } from "./traceparent.ts";

/** What a turn's spans need that its records lack. */
export interface TracedTurn {
  /** The session's, or "subagent". A reply that another agent wrote names that one. */
  agent: string;
  /** PROVIDER/MODEL, for a request that failed and so left no record of it. */
  model: string;
}

interface Described extends genai.Named {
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
  traceId: string;
  spanId: string;
  parent?: SpanContext;
  startMs: number;
  endMs: number;
}

/** Describes the span that a record ends, where that is no call and no change of node. */
function describeRecord(record: Event, model: string): Described | undefined {
  const { node } = record;
  switch (record.type) {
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
    case "node_changed":
      return { ...genai.chat(model), node: record.from, kind: "client", error: "node_lost" };
    default:
      return undefined;
  }
}

function describeChange({ from, node, reason }: EventOf<"node_changed">): Described {
  const attributes = { "baton.from_node": from, "baton.to_node": node, "baton.reason": reason };
  return { name: reason === "failover" ? "failover" : "hand_off", attributes };
}

function describeCall({ kind, node, outcome, callId = "" }: Span, use: ToolUse | undefined, record: Event): Described {
  if (kind === "approval") {
    return { name: `wait_for_person ${use?.name}`, attributes: { "baton.outcome": outcome || "answered" }, node };
  }
  const output = record.type === "tool_result" ? record.output : undefined;
  const content = (): Attributes => genai.content.call(use?.input, output);
  return { ...genai.executeTool(use?.name ?? "", callId), node, error: outcome, content };
}

type ToolUse = EventOf<"tool_use_start">;

/** Records are stamped in whole milliseconds. */
const stampMs = 1;

/** Folds one turn's records into spans. The same records always give the same spans, with the same ids. */
export class TurnSpans {
  readonly #turn: TracedTurn;
  readonly #prompt: EventOf<"user_message">;
  readonly #context: SpanContext;
  readonly #timeline: TimelineFold;
  /** The calls that have no result yet. */
  readonly #uses = new Map<string, ToolUse>();
  readonly #messages: string[] = [];
  #change?: EventOf<"node_changed">;
  #problem?: EventOf<"error">;
  /** The coordinator's last choice of node, until that node's first work. */
  #assigned?: { node: string; atMs: number; seq: number };

  /** `prompt` must have a `turnSpan`, and is also the first record to apply. */
  constructor(turn: TracedTurn, prompt: EventOf<"user_message">) {
    this.#turn = turn;
    this.#prompt = prompt;
    this.#context = parseTraceparent(prompt.turnSpan) as SpanContext;
    this.#timeline = new TimelineFold(prompt);
  }

  /** Returns the spans that the record ends. */
  apply(record: Event): TurnSpan[] {
    const ended = this.#timeline.apply(record);
    const assignment = this.#endAssignment(record, ended);
    const previousChange = this.#change;
    this.#remember(record);
    const spans = ended.flatMap((span) => {
      const change = span.seq === record.seq ? this.#change : previousChange;
      const described = this.#describe(span, record, change);
      const key = (span.kind !== "approval" && span.callId) || `${span.seq} ${span.kind}`;
      return described ? [this.#child(described, key, span.startMs, span.startMs + span.durationMs)] : [];
    });
    if (record.type === "tool_result") this.#uses.delete(record.callId);
    return [...assignment, ...spans, ...(record.type === "done" ? [this.#root(record)] : [])];
  }

  #remember(record: Event): void {
    if (record.type === "tool_use_start") this.#uses.set(record.callId, record);
    if (record.type === "user_message") this.#messages.push(record.text);
    if (record.type === "error") this.#problem = record;
    if (record.type === "node_changed") this.#change = record;
    if (record.type === "node_changed" || record.seq === this.#prompt.seq)
      this.#assigned = { node: record.node, atMs: this.#timeline.lastMs, seq: record.seq };
  }

  #describe(span: Span, record: Event, change?: EventOf<"node_changed">): Described | undefined {
    if (span.kind === "failover" || span.kind === "move") return change && describeChange(change);
    if (span.callId) return describeCall(span, this.#uses.get(span.callId), record);
    return describeRecord(record, this.#turn.model);
  }

  /** From a coordinator's decision until the node's first work: NATS, and the node catching up on the log. */
  #endAssignment(record: Event, ended: readonly Span[]): TurnSpan[] {
    if (!this.#assigned || record.type === "node_changed") return [];
    const { node, atMs, seq } = this.#assigned;
    const work = [...ended, ...this.#timeline.begun].filter(({ kind }) => kind !== "failover" && kind !== "move");
    if (work.length === 0) return [];
    this.#assigned = undefined;
    const firstMs = Math.min(...work.map(({ startMs }) => startMs));
    // A wait that went on across the change of node says more about the gap.
    if (firstMs <= atMs - stampMs) return [];
    const attributes = { "messaging.system": "nats", "messaging.operation.type": "process" };
    const described = { name: "assignment", kind: "consumer", node, attributes } as const;
    return [this.#child(described, `${seq} assignment`, atMs, Math.max(firstMs, atMs))];
  }

  #child(described: Described, key: string, startMs: number, endMs: number): TurnSpan {
    const parent = this.#context;
    return { ...this.#placed(described, startMs, endMs), spanId: childSpanId(parent, key), parent };
  }

  #root({ reason, turn }: EventOf<"done">): TurnSpan {
    const { name, attributes } = genai.invokeAgent(this.#turn.agent);
    const described = {
      name,
      attributes: { ...attributes, "baton.turn": turn, "baton.done.reason": reason },
      error: reason === "completed" || reason === "stopped" ? undefined : (this.#problem?.code ?? reason),
      detail: this.#problem?.message,
      content: (): Attributes => genai.content.prompts(this.#messages),
    };
    const parent = parseTraceparent(this.#prompt.traceparent);
    return { ...this.#placed(described, 0, this.#timeline.lastMs), spanId: this.#context.spanId, parent };
  }

  #placed(described: Described, startMs: number, endMs: number): Omit<TurnSpan, "spanId"> {
    const { startedAtMs } = this.#timeline;
    const attributes = { ...described.attributes, ...genai.conversation(this.#prompt.sessionId) };
    const times = { startMs: startedAtMs + startMs, endMs: startedAtMs + endMs };
    return { ...described, attributes, traceId: this.#context.traceId, ...times };
  }
}
