import { callIdOf, type Event, type EventOf, type Session } from "@baton/protocol";
import { keyArgument } from "./describe.ts";

export type SpanKind =
  "placement" | "restore" | "model" | "tool" | "approval" | "checkpoint" | "failover" | "move" | "subagent";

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
  /** The record that ended it, or the last one if it is open. For a change of node, the record of that change. */
  seq: number;
}

export interface Timeline {
  /** In order of start. They overlap where work did. */
  spans: Span[];
  startedAtMs: number;
  durationMs: number;
}

/** What the log can't say of a turn that is still going on. */
export interface Present extends Pick<Session, "leftAtMs"> {
  nowMs: number;
}

type OpenSpan = Omit<Span, "durationMs" | "outcome" | "seq">;

/** Folds one turn's records into spans. It keeps only what is still open, so it can follow a turn of any length. */
export class TimelineFold {
  readonly startedAtMs: number;
  /** The time of the last record, from `startedAtMs`. */
  lastMs = 0;
  isDone = false;
  /** The calls that have no result yet, in order. */
  /** Calls whose time is cut into several spans by questions about hosts. */
  readonly #askedWhileRunning = new Set<string>();
  readonly #labels = new Map<string, string>();
  /** By call: what it is doing now. */
  readonly #open = new Map<string, OpenSpan>();
  /** A change of node whose new node has not written yet. */
  #change?: OpenSpan & Pick<Span, "seq">;
  #ended: Span[] = [];
  #seq = 0;
  #node = "";
  #previousMs = 0;
  #retryDelayMs = 0;

  constructor(first: Event | undefined) {
    this.startedAtMs = (first?.type === "user_message" && first.acceptedAtMs) || (first?.atMs ?? 0);
  }

  /** Returns the spans that the record ends. Errands after `done` carry the turn's number too, and are left out. */
  apply(record: Event): Span[] {
    if (this.isDone || record.seq === 0) return [];
    const isFirst = this.#seq === 0;
    this.#ended = [];
    this.#seq = record.seq;
    this.#node = record.node;
    this.#previousMs = this.lastMs;
    // Machines' clocks differ, so a record's time is raised to the previous record's if it is earlier.
    this.lastMs = Math.max(this.lastMs, record.atMs - this.startedAtMs);
    if (record.type !== "notice") this.#endChange(record);
    if (isFirst && record.type === "user_message") this.#add("placement", "", this.lastMs);
    this.#applyToTurn(record);
    this.#applyToCall(record);
    return this.#ended;
  }

  /** The calls and waits that have begun and not ended. */
  get begun(): OpenSpan[] {
    return [...this.#open.values()];
  }

  /** The spans that have not ended. With `present`, they reach up to now, and include the work that has no record yet. */
  unfinished(present?: Present): Span[] {
    const live = this.isDone ? undefined : present;
    const since = (atMs = 0): number => Math.max(atMs - this.startedAtMs, this.lastMs);
    const until = (endMs: number, span: OpenSpan, outcome = "open"): Span => ({
      ...{ seq: this.#seq, ...span },
      durationMs: Math.max(endMs - span.startMs, 0),
      outcome,
    });
    const nowMs = since(live?.nowMs);
    const begun = this.#change ? [this.#change, ...this.begun] : this.begun;
    const open = live && begun.length === 0 ? [this.#unrecordedWork()] : begun;
    if (!live?.leftAtMs) return open.map((span) => until(nowMs, span));
    const leftMs = since(live.leftAtMs);
    return [
      ...open.map((span) => (needsItsNode(span) ? until(leftMs, span, "unknown") : until(nowMs, span))),
      until(nowMs, { kind: "placement", label: `after ${this.#node}`, node: "", startMs: leftMs }),
    ];
  }

  /** A model request and a call without side effects are logged only when they end. */
  #unrecordedWork(): OpenSpan {
    const [[callId, label] = []] = this.#labels;
    const startMs = this.lastMs + this.#retryDelayMs;
    return { kind: callId ? "tool" : "model", label: label ?? "", node: this.#node, startMs, callId };
  }

  #applyToTurn(record: Event): void {
    const sinceRequestMs = this.lastMs - this.#previousMs - this.#retryDelayMs;
    switch (record.type) {
      case "node_changed":
        if (record.reason !== "placed") this.#changeNode(record);
        break;
      case "context":
        if (record.subject === "arrival") this.#add("restore", "", record.durationMs);
        break;
      case "assistant_message":
        this.#add("model", record.model, record.durationMs, record.finishReason === "interrupted" ? "interrupted" : "");
        this.#retryDelayMs = 0;
        break;
      case "compacted":
        this.#add("model", "compaction", record.durationMs);
        break;
      case "retry":
        this.#add("model", record.message, sinceRequestMs, "retried");
        this.#retryDelayMs = record.delayMs;
        break;
      case "error":
        if (/^(model_|context_overflow$)/.test(record.code))
          this.#add("model", record.message, sinceRequestMs, "failed");
        break;
      case "checkpoint": {
        const label = record.problem || `${record.changedFiles} changed`;
        this.#add("checkpoint", label, record.durationMs, record.problem && "failed");
        break;
      }
      case "done":
        this.isDone = true;
    }
  }

  #applyToCall(record: Event): void {
    switch (record.type) {
      case "tool_use_start":
        this.#labels.set(record.callId, `${record.name} ${keyArgument(record.input)}`.trim());
        break;
      case "approval_requested":
      case "question_asked": {
        const callId = callIdOf(record.callId);
        if (this.#open.get(callId)?.kind === "tool") this.#askedWhileRunning.add(callId);
        this.#begin("approval", callId);
        break;
      }
      case "answered": {
        const callId = callIdOf(record.answer?.callId ?? "");
        this.#close(callId, record.answer?.decision === "deny" ? "denied" : "");
        if (this.#askedWhileRunning.has(callId)) this.#begin("tool", callId);
        break;
      }
      case "call_started":
        this.#begin("tool", record.callId);
        break;
      case "subagent_started":
        this.#begin("subagent", record.callId, { childId: record.childId });
        break;
      case "tool_result":
        this.#endCall(record);
    }
  }

  #changeNode({ reason, from, node, leftAtMs = 0 }: EventOf<"node_changed">): void {
    const leftMs = Math.min(Math.max(leftAtMs - this.startedAtMs, this.#previousMs), this.lastMs);
    const requestMs = this.#previousMs + this.#retryDelayMs;
    if (reason === "failover" && this.#labels.size + this.#open.size === 0 && leftMs > requestMs) {
      const times = { startMs: requestMs, durationMs: leftMs - requestMs };
      this.#ended.push({ kind: "model", label: "", node: from, ...times, outcome: "lost", seq: this.#seq });
    }
    this.#retryDelayMs = 0;
    // Release 0.1.0 logged no `leftAtMs`, and its calls may have run until the change.
    for (const [callId, span] of this.#open)
      if (needsItsNode(span)) this.#close(callId, "unknown", leftAtMs ? leftMs - span.startMs : undefined);
    const label = `${from} to ${node}${reason === "drained" ? " (drained)" : ""}`;
    this.#change = { kind: reason === "failover" ? "failover" : "move", label, node, startMs: leftMs, seq: this.#seq };
    // The new node writes nothing until the person or the subagent answers.
    if (this.#open.size > 0) this.#endChangeAt(this.lastMs);
  }

  /** A change of node lasts until the new node is at work, which shows if its first record is about its arrival. */
  #endChange(record: Event): void {
    const isArrival = record.type === "context" || (record.type === "tool_result" && record.durationMs === 0);
    this.#endChangeAt(isArrival ? this.lastMs : this.#previousMs);
  }

  #endChangeAt(endMs: number): void {
    if (this.#change) this.#ended.push({ ...this.#change, durationMs: endMs - this.#change.startMs, outcome: "" });
    this.#change = undefined;
  }

  #endCall({ callId, status, durationMs }: EventOf<"tool_result">): void {
    const outcome = status === "success" ? "" : status;
    const open = this.#open.get(callId);
    // A result waits for its checkpoint, so its own time says little about when the call ran.
    const isWhole = open?.kind === "tool" && !this.#askedWhileRunning.has(callId);
    if (open) this.#close(callId, outcome, isWhole && durationMs > 0 ? durationMs : undefined);
    else if (durationMs > 0 || status === "error")
      this.#add("tool", this.#labels.get(callId) ?? "", durationMs, outcome, callId);
    this.#labels.delete(callId);
  }

  #begin(kind: SpanKind, callId: string, extra: Partial<Span> = {}): void {
    this.#close(callId, "");
    const label = this.#labels.get(callId) ?? "";
    this.#open.set(callId, { kind, label, node: this.#node, startMs: this.lastMs, callId, ...extra });
  }

  #close(callId: string, outcome: string, durationMs?: number): void {
    const open = this.#open.get(callId);
    if (open)
      this.#ended.push({ ...open, durationMs: durationMs ?? this.lastMs - open.startMs, outcome, seq: this.#seq });
    this.#open.delete(callId);
  }

  /** Adds a span that ends with this record. */
  #add(kind: SpanKind, label: string, tookMs: number, outcome = "", callId?: string): void {
    const durationMs = Math.max(tookMs, 0);
    const startMs = Math.max(this.lastMs - durationMs, 0);
    this.#ended.push({ kind, label, node: this.#node, startMs, durationMs, outcome, callId, seq: this.#seq });
  }
}

/** A wait for a person or a subagent goes on when the node is lost. */
function needsItsNode({ kind }: OpenSpan): boolean {
  return kind !== "approval" && kind !== "subagent";
}

/** Where a turn's time went, from its records. Pass `present` for a turn that may still be going on. */
export function timelineOf(records: readonly Event[], present?: Present): Timeline {
  const fold = new TimelineFold(records[0]);
  const ended = records.flatMap((record) => fold.apply(record));
  const spans = [...ended, ...(records.length > 0 ? fold.unfinished(present) : [])];
  spans.sort((a, b) => a.startMs - b.startMs);
  const durationMs = spans.reduce((latest, span) => Math.max(latest, span.startMs + span.durationMs), fold.lastMs);
  return { spans, startedAtMs: fold.startedAtMs, durationMs };
}
