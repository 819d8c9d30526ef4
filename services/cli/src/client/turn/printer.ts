import { type Event, type EventOf, isBatonsCall, type Session, safeLine, safeText } from "@baton/protocol";
import { describeStatusEvent, keyArgument, senderToShow } from "@baton/transcript";
import { paint, type Style } from "../output/output.ts";
import { ProgressLine } from "../output/progress.ts";
import { duration } from "../output/time.ts";

export interface PrinterOptions {
  /** Where the model's replies go, and where everything around them goes. */
  replies: NodeJS.WriteStream;
  notes: NodeJS.WriteStream;
  /** Write replies as they form. Otherwise only the answer is written, once it is known to be the answer. */
  live: boolean;
  /** For a reader who did not type the prompt, and is not asked for the approvals. */
  onlooker: boolean;
}

const taskMarks = { pending: "[ ]", in_progress: "[>]", done: "[x]" } as const;

/** Writes a session's events as lines that a person reads. */
export class Printer {
  readonly #options: PrinterOptions;
  readonly #progress = new ProgressLine();
  readonly #calls = new Map<string, string>();
  /** How much of the reply being formed has been written. */
  #streamed = 0;
  #isMidLine = false;
  /** The newest reply. It is the answer unless calls follow it. */
  #held = "";
  /** What stands in for the answer if the turn's last reply is empty. */
  #narration = "";
  #session?: Session;
  #waitingReason = "";
  /** The turn has an output schema, so only JSON that fits it is an answer. */
  #wantsJson = false;

  constructor(options: PrinterOptions) {
    this.#options = options;
  }

  show(event: Event): void {
    if (event.type === "progress") {
      this.#progress.show(event.activity, event.doneBytes, event.totalBytes);
    } else if (event.type === "text_delta") {
      if (this.#options.live) this.#stream(event.text);
    } else if (event.type === "session_updated") {
      this.#session = event.session;
      this.#showWait(event.session);
    } else if (event.seq > 0) {
      this.#progress.clear();
      this.#endReply(event);
      this.#showRecord(event);
    }
  }

  note(text: string, style: Style = "dim"): void {
    if (!text) return;
    const { notes } = this.#options;
    this.end();
    notes.write(`${paint(style, safeText(text), notes)}\n`);
  }

  /** Leaves the cursor at the start of a line. */
  end(): void {
    this.#progress.clear();
    if (this.#isMidLine) this.#options.replies.write("\n");
    this.#isMidLine = false;
  }

  #stream(text: string): void {
    if (!text) return;
    this.#progress.clear();
    // A CRLF may be split between two parts.
    this.#options.replies.write(safeText(text.replace(/\r$/, "")));
    this.#streamed += text.length;
    this.#isMidLine = !text.endsWith("\n");
  }

  #endReply(record: Event): void {
    if (record.type === "assistant_message" && this.#options.live) this.#stream(record.text.slice(this.#streamed));
    else if (this.#streamed > 0) this.note("(That part of a reply is withdrawn.)");
    this.end();
    this.#streamed = 0;
  }

  #answer(text: string): void {
    if (text.trim()) this.#options.replies.write(`${safeText(text).replace(/\n$/, "")}\n`);
    this.#held = "";
    this.#narration = "";
  }

  /** A program gets the exact text. */
  #answerJson(output: string | undefined): void {
    const { replies } = this.#options;
    if (output === undefined) this.#narrate();
    else replies.write(`${replies.isTTY ? safeText(output) : output}\n`);
    this.#held = "";
  }

  #narrate(): void {
    this.note(this.#held.trim(), "reset");
    this.#narration = this.#held || this.#narration;
    this.#held = "";
  }

  #showWait(session: Session | undefined): void {
    const reason = session?.state === "waiting" ? session.waitingReason : "";
    if (reason && reason !== this.#waitingReason) this.note(`Waiting: ${reason}`, "yellow");
    this.#waitingReason = reason;
  }

  #showRecord(event: Event): void {
    switch (event.type) {
      case "user_message": {
        if (event.kind === "interrupt" || this.#wantsJson) this.#narrate();
        else this.#answer(this.#held);
        if (event.kind === "prompt") this.#wantsJson = event.outputSchema !== undefined && !this.#options.live;
        const text = [event.text, ...event.attachments.map(({ name }) => `[${name}]`)]
          .filter(Boolean)
          .join(" ")
          .trimEnd();
        const mark = `${senderToShow(event, this.#session)}> `;
        if (this.#options.onlooker || event.kind !== "prompt") this.note(text.replace(/^/gm, mark), "bold");
        break;
      }
      case "assistant_message":
        if (!this.#options.live) this.#held += event.text;
        break;
      case "context":
        if (event.subject === "feedback") this.#narrate();
        break;
      case "tool_use_start": {
        if (!isBatonsCall(event)) this.#narrate();
        const name = `${event.check ? "check" : event.name} ${keyArgument(event.input)}`;
        this.#calls.set(event.callId, name);
        this.note(`● ${safeLine(name, 110)}`, "cyan");
        break;
      }
      case "tool_result":
        this.#showResult(event);
        break;
      case "approval_requested":
        if (this.#options.onlooker) this.note(`  needs approval: ${safeLine(event.summary, 200)}`, "yellow");
        break;
      case "question_asked":
        for (const { text } of this.#options.onlooker ? event.questions : []) this.note(`  asks: ${text}`, "yellow");
        break;
      case "tasks_updated":
        for (const { status, text } of event.tasks) this.note(`  ${taskMarks[status]} ${safeLine(text, 110)}`);
        break;
      case "subagent_started":
        this.note(`  ${event.attempt ? "session" : "subagent"} ${event.childId}`);
        break;
      case "checkpoint":
        this.note(event.problem, "yellow");
        break;
      case "done":
        if (this.#wantsJson) this.#answerJson(event.output);
        else this.#answer(this.#held || (event.reason === "completed" ? this.#narration : ""));
        this.note(
          describeStatusEvent(event).replace("/continue", `\`baton send ${event.sessionId} /continue\``),
          "yellow",
        );
        break;
      case "error":
        this.note(describeStatusEvent(event), "red");
        break;
      case "node_changed":
        this.note(describeStatusEvent(event), event.reason === "placed" ? "dim" : "yellow");
        break;
      case "background_ended":
        this.note(describeStatusEvent(event), event.failed ? "red" : "dim");
        break;
      case "checked":
        this.note(describeStatusEvent(event), event.passed ? "green" : "red");
        break;
      case "cloned":
      case "pushed":
        this.note(describeStatusEvent(event), event.type === "cloned" ? "dim" : "reset");
        break;
      case "retry":
      case "compacted":
      case "rewound":
      case "notice":
        this.note(describeStatusEvent(event), "yellow");
    }
  }

  #showResult({ callId, status, output, durationMs, backgroundId }: EventOf<"tool_result">): void {
    const name = safeLine(this.#calls.get(callId) ?? "call", 70).trimEnd();
    this.#calls.delete(callId);
    if (backgroundId) this.note(`  … ${name} · still running, in the background`);
    else if (status === "success") this.note(`  ✓ ${name} · ${duration(durationMs)}`);
    else this.note(`  ✗ ${name} · ${status}: ${safeLine(output, 160)}`, "red");
  }
}
