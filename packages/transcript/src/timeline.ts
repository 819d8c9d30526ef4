import type { Event, EventOf } from "@baton/protocol";
import { keyArgument } from "./describe.ts";

export type SpanKind = "placement" | "restore" | "model" | "tool" | "approval" | "checkpoint" | "failover" | "subagent";

export interface Span {
  kind: SpanKind;
  /** One line or many, straight from a user or model. */
  label: string;
  node: string;
  /** From the moment that the turn's prompt was accepted. */
  startMs: number;
  durationMs: number;
  /** Empty if it went well, "open" if it has not ended, and otherwise a word such as "denied" or "retried". */
  outcome: string;
  /** The session of a subagent, which has a timeline of its own. */
  childId?: string;
  /** The call that it belongs to, if any. */
  callId?: string;
  /** The record that ended it, or the last one if it is open. */
  seq: number;
}

export interface Timeline {
  /** In order of start. They overlap where work did. */
  spans: Span[];
  startedAtMs: number;
  durationMs: number;
}

type OpenSpan = Omit<Span, "durationMs" | "outcome" | "seq">;

class TimelineBuilder {
  readonly spans: Span[] = [];
  nowMs = 0;
  readonly #startedAtMs: number;
  readonly #labels = new Map<string, string>();
  /** By call: what it is doing now. */
  readonly #open = new Map<string, OpenSpan>();
  #seq = 0;
  #previousMs = 0;
  #retryDelayMs = 0;

  constructor(startedAtMs: number) {
    this.#startedAtMs = startedAtMs;
  }

  apply(record: Event): void {
    this.#seq = record.seq;
    this.#previousMs = this.nowMs;
    // Machines' clocks differ, so a record's time is raised to the previous record's if it is earlier.
    this.nowMs = Math.max(this.nowMs, record.atMs - this.#startedAtMs);
    const { node } = record;
    switch (record.type) {
      case "user_message":
        if (this.spans.length === 0) this.#ended("placement", "", node, this.nowMs);
        break;
      case "node_changed":
        this.#changeNode(record);
        break;
      case "context":
        if (record.subject === "arrival") this.#ended("restore", "", node, record.durationMs);
        break;
      case "assistant_message":
        this.#ended(
          "model",
          record.model,
          node,
          record.durationMs,
          record.finishReason === "interrupted" ? "interrupted" : "",
        );
        this.#retryDelayMs = 0;
        break;
      case "compacted":
        this.#ended("model", "compaction", node, record.durationMs);
        break;
      case "retry":
        this.#ended("model", record.message, node, this.nowMs - this.#previousMs - this.#retryDelayMs, "retried");
        this.#retryDelayMs = record.delayMs;
        break;
      case "error":
        if (!/^(model_|context_overflow$)/.test(record.code)) break;
        this.#ended("model", record.message, node, this.nowMs - this.#previousMs - this.#retryDelayMs, "failed");
        break;
      case "checkpoint": {
        const label = record.problem || `${record.changedFiles} changed`;
        this.#ended("checkpoint", label, node, record.durationMs, record.problem && "failed");
        break;
      }
      default:
        this.#applyToCall(record);
    }
  }

  finish(): void {
    for (const callId of this.#open.keys()) this.#close(callId, "open");
  }

  #applyToCall(record: Event): void {
    switch (record.type) {
      case "tool_use_start":
        this.#labels.set(record.callId, `${record.name} ${keyArgument(record.input)}`.trim());
        break;
      case "approval_requested":
      case "question_asked":
        this.#begin("approval", record);
        break;
      case "answered":
        this.#close(record.answer?.callId ?? "", record.answer?.decision === "deny" ? "denied" : "");
        break;
      case "call_started":
        this.#begin("tool", record);
        break;
      case "subagent_started":
        this.#begin("subagent", record, { childId: record.childId });
        break;
      case "tool_result":
        this.#endCall(record);
    }
  }

  #changeNode({ reason, from, node }: EventOf<"node_changed">): void {
    if (reason === "placed") return;
    // The log can't tell when the node was lost, only its last record.
    for (const [callId, { kind }] of this.#open) if (kind === "tool") this.#close(callId, "unknown");
    const label = `${from} to ${node}${reason === "failover" ? "" : ` (${reason})`}`;
    this.#ended("failover", label, node, this.nowMs - this.#previousMs);
  }

  #endCall({ callId, status, node, durationMs }: EventOf<"tool_result">): void {
    const outcome = status === "success" ? "" : status;
    const open = this.#open.get(callId);
    // A result waits for its checkpoint, so its own time says little about when the call ran.
    if (open) this.#close(callId, outcome, open.kind === "tool" && durationMs > 0 ? durationMs : undefined);
    else if (durationMs > 0 || status === "error")
      this.#ended("tool", this.#labels.get(callId) ?? "", node, durationMs, outcome, callId);
  }

  #begin(kind: SpanKind, { callId, node }: { callId: string; node: string }, extra: Partial<Span> = {}): void {
    this.#close(callId, "");
    this.#open.set(callId, {
      kind,
      label: this.#labels.get(callId) ?? "",
      node,
      startMs: this.nowMs,
      callId,
      ...extra,
    });
  }

  #close(callId: string, outcome: string, durationMs?: number): void {
    const open = this.#open.get(callId);
    if (open)
      this.spans.push({ ...open, durationMs: durationMs ?? this.nowMs - open.startMs, outcome, seq: this.#seq });
    this.#open.delete(callId);
  }

  #ended(kind: SpanKind, label: string, node: string, tookMs: number, outcome = "", callId?: string): void {
    const durationMs = Math.max(tookMs, 0);
    const startMs = Math.max(this.nowMs - durationMs, 0);
    this.spans.push({ kind, label, node, startMs, durationMs, outcome, callId, seq: this.#seq });
  }
}

/** Where a turn's time went, from its records alone. Errands between turns carry a turn's number too, and are left out. */
export function timelineOf(records: readonly Event[]): Timeline {
  const [first] = records;
  const startedAtMs = (first?.type === "user_message" && first.acceptedAtMs) || (first?.atMs ?? 0);
  const fold = new TimelineBuilder(startedAtMs);
  for (const record of records) {
    if (record.seq > 0) fold.apply(record);
    if (record.type === "done") break;
  }
  fold.finish();
  const spans = fold.spans.sort((a, b) => a.startMs - b.startMs);
  const durationMs = spans.reduce((latest, span) => Math.max(latest, span.startMs + span.durationMs), fold.nowMs);
  return { spans, startedAtMs, durationMs };
}
