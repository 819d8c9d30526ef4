import {
  type AgentCommand,
  type Attachment,
  addUsage,
  type Event,
  isBatonsCall,
  isHidden,
  noUsage,
  type SeqRange,
  type UserMessage,
} from "@baton/protocol";
import { Breaker } from "./breaker.ts";
import { OpenCalls } from "./calls.ts";
import { History, isImage } from "./history.ts";
import { KnownFileVersions } from "./known-files.ts";
import { Outcome } from "./outcome.ts";
import { Wakes } from "./wakes.ts";

/** All that the loop knows, folded from the log alone. A new holder that folds the same log goes on from the same place. */
export class Conversation {
  readonly history = new History();
  readonly open = new OpenCalls();
  readonly files = new KnownFileVersions();
  readonly outcome = new Outcome();
  readonly wakes = new Wakes();
  head = 0;
  usage = noUsage;
  turnOpen = false;
  /** The `seq` of the open turn's prompt. */
  turnSeq = 0;
  unattended = false;
  /** The trace contexts of the open turn. */
  trace: Pick<UserMessage, "traceparent" | "turnSpan"> = { traceparent: "" };
  /** Replies since the user's last message. */
  rounds = 0;
  breaker = new Breaker();
  /** The newest reply is whole and makes no call, and no message has followed it. */
  answered = false;
  /** Attachments, other than images, that the model has not been shown yet. */
  unshown: Attachment[] = [];
  /** The epoch in which the model was last told where it is. */
  toldEpoch = 0;
  /** The agents and models that have failed in the open turn. */
  failed: string[] = [];
  agentCommands: AgentCommand[] = [];

  /** The records that rewinds have taken out. When they change, the log must be folded afresh. */
  readonly hidden: readonly SeqRange[];

  constructor(hidden: readonly SeqRange[] = []) {
    this.hidden = hidden;
  }

  isHidden(seq: number): boolean {
    return isHidden(this.hidden, seq);
  }

  apply(record: Event): void {
    this.head = record.seq;
    // What a rewound turn cost still counts against the session's limit.
    if ("usage" in record) this.usage = addUsage(this.usage, record.usage);
    if (this.isHidden(record.seq)) return;
    const call = this.open.apply(record);
    this.history.apply(record, call);
    this.files.apply(record, call);
    this.outcome.apply(record, call);
    this.wakes.apply(record);
    switch (record.type) {
      case "user_message":
        if (record.kind === "prompt") this.trace = { traceparent: record.traceparent, turnSpan: record.turnSpan };
        if (record.kind === "prompt")
          Object.assign(this, { turnOpen: true, turnSeq: record.seq, unattended: record.unattended });
        Object.assign(this, { rounds: 0, breaker: new Breaker(), answered: false });
        this.unshown.push(...record.attachments.filter((attachment) => !isImage(attachment)));
        break;
      case "context":
        if (record.subject === "attachments") this.unshown = [];
        if (record.subject === "feedback") this.answered = false;
        if (record.subject === "machine" || record.subject === "arrival") this.toldEpoch = record.epoch;
        break;
      case "assistant_message":
        this.rounds++;
        this.answered = record.finishReason !== "interrupted" && record.finishReason !== "continued";
        break;
      case "tool_use_start":
        this.answered &&= isBatonsCall(record);
        break;
      case "tool_result":
        if (call && this.history.calls.includes(call) && this.history.calls.every(({ result }) => result))
          this.breaker.noteRound(this.history.calls);
        break;
      case "notice":
        if (record.failed) this.failed.push(record.failed);
        break;
      case "agent_commands":
        this.agentCommands = record.commands;
        break;
      case "done":
        this.failed = [];
        this.turnOpen = false;
        break;
    }
  }
}
