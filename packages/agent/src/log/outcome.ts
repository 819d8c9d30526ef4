import { type Event, type EventOf, isBatonsCall, type Verdict } from "@baton/protocol";
import type { CallState } from "./calls.ts";

/** What the open or last turn was asked to produce, and how far that has been verified. */
export class Outcome {
  /** The session's first prompt. */
  task = "";
  prompt?: EventOf<"user_message">;
  /** What the agent has said since its last call. */
  answer = "";
  /** A run of the check that has ended, and has no verdict yet. */
  unjudged?: EventOf<"tool_result">;
  /** The turn's latest. */
  verdict?: Verdict;
  /** The check has passed, and the agent has not replied since. */
  passed = false;
  /** Both count from the user's last message. */
  failedChecks = 0;
  misfits = 0;
  /** Undefined if the prompt asks for none, one has won, or the user has written since. Empty until they start. */
  attempts?: CallState[];

  apply(record: Event, call: CallState | undefined): void {
    switch (record.type) {
      case "user_message": {
        const opens = record.kind === "prompt";
        this.task ||= record.text;
        if (opens) Object.assign(this, { prompt: record, verdict: undefined });
        Object.assign(this, { answer: "", failedChecks: 0, misfits: 0, unjudged: undefined });
        this.attempts = opens && record.attempts ? [] : undefined;
        break;
      }
      case "assistant_message":
        this.answer += record.text;
        this.passed = false;
        break;
      case "tool_use_start":
        if (!isBatonsCall(record)) this.answer = "";
        if (record.attempt && call) this.attempts?.push(call);
        break;
      case "tool_result":
        // A check that was cut short, or lost with its node, says nothing of the work.
        if (call?.use.check && record.status !== "cancelled" && record.status !== "unknown") this.unjudged = record;
        if (record.winningVerdict) this.attempts = undefined;
        break;
      case "checked":
        Object.assign(this, { verdict: record, passed: record.passed, unjudged: undefined });
        if (!record.passed) this.failedChecks++;
        break;
      case "context":
        if (record.subject === "feedback") this.answer = "";
        break;
      case "rewound":
        if (record.files !== record.conversation) Object.assign(this, { verdict: undefined, passed: false });
        break;
      case "notice":
        if (record.code === "output_schema") this.misfits++;
        break;
    }
  }
}
