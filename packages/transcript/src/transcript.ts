import type { Answer, Event, EventOf, Session, Task } from "@baton/protocol";
import { callIdOf, isHidden, limits } from "@baton/protocol";
import type { StatusEvent } from "./describe.ts";

/** A call and all that has happened to it. */
export interface CallItem extends Omit<EventOf<"tool_use_start">, "type"> {
  type: "call";
  /** The end of a running command's output. */
  liveOutput: string;
  approval?: EventOf<"approval_requested">;
  question?: EventOf<"question_asked">;
  answer?: Answer;
  subagent?: EventOf<"subagent_started">;
  result?: EventOf<"tool_result">;
  /** What ended a command that went to the background. */
  backgroundEnd?: EventOf<"background_ended" | "node_changed">;
}

/** `seq` identifies an item. A change replaces the item, so views can compare by identity. */
export type TranscriptItem = CallItem | EventOf<"user_message" | "assistant_message"> | StatusEvent;

const noDraft = { text: "", thinking: "" };

/** The one fold from events to what a person reads. */
export class Transcript {
  /** The visible items. A rewind replaces the array; otherwise it only grows. */
  items: TranscriptItem[] = [];
  session?: Session;
  tasks: readonly Task[] = [];
  /** The reply being written. */
  draft = noDraft;
  progress?: EventOf<"progress">;
  /** The `seq` of the newest record. */
  head = 0;
  readonly #openCalls = new Map<string, number>();
  /** By id, the `seq` of each call whose command still runs in the background. */
  readonly #backgroundCalls = new Map<string, number>();
  /** Includes rewound items, because a later rewind may bring them back. */
  #hiddenItems: TranscriptItem[] = [];
  readonly #taskLists: EventOf<"tasks_updated">[] = [];

  apply(event: Event): void {
    if (event.seq > 0) {
      if (event.seq <= this.head) return;
      this.head = event.seq;
      this.draft = noDraft;
      this.progress = undefined;
    }
    switch (event.type) {
      case "session_updated":
        this.session = event.session;
        break;
      case "text_delta":
        this.draft = { ...this.draft, text: this.draft.text.slice(0, event.offset) + event.text };
        break;
      case "thinking":
        this.draft = { ...this.draft, thinking: this.draft.thinking.slice(0, event.offset) + event.text };
        break;
      case "progress":
        this.progress = event;
        break;
      case "tasks_updated":
        this.tasks = event.tasks;
        this.#taskLists.push(event);
        break;
      case "rewound":
        this.#rewind(event);
        break;
      case "tool_use_start":
        this.#openCalls.set(event.callId, this.items.length);
        this.items.push({ ...event, type: "call", liveOutput: "" });
        break;
      case "tool_output":
        this.#amend(event.callId, (call) => ({
          liveOutput: (call.liveOutput + event.text).slice(-limits.shownOutputChars),
        }));
        break;
      case "approval_requested":
        this.#amend(event.callId, () => ({ approval: event, answer: undefined }));
        break;
      case "question_asked":
        this.#amend(event.callId, () => ({ question: event }));
        break;
      case "answered":
        this.#amend(event.answer?.callId ?? "", () => ({ answer: event.answer }));
        break;
      case "subagent_started":
        this.#amend(event.callId, () => ({ subagent: event }));
        break;
      case "tool_result":
        this.#amend(event.callId, ({ seq }) => {
          if (event.backgroundId) this.#backgroundCalls.set(event.backgroundId, seq);
          return { result: event, liveOutput: "" };
        });
        this.#openCalls.delete(event.callId);
        break;
      case "background_ended":
        this.#endBackground(event.backgroundId, event);
        this.items.push(event);
        break;
      case "node_changed":
        for (const id of this.#backgroundCalls.keys()) this.#endBackground(id, event);
        this.items.push(event);
        break;
      case "checkpoint":
        if (event.problem) this.items.push({ ...event, type: "notice", code: "checkpoint", message: event.problem });
        break;
      case "agent_commands":
      case "call_started":
      case "context":
        break;
      default:
        this.items.push(event);
    }
  }

  #rewind(record: EventOf<"rewound">): void {
    const isShown = ({ seq }: { seq: number }): boolean => !isHidden(record.hidden, seq);
    const all = [...this.#hiddenItems, ...this.items, record].sort((a, b) => a.seq - b.seq);
    this.items = all.filter(isShown);
    this.#hiddenItems = all.filter((item) => !isShown(item));
    this.tasks = this.#taskLists.findLast(isShown)?.tasks ?? [];
  }

  #endBackground(id: string, backgroundEnd: CallItem["backgroundEnd"]): void {
    const seq = this.#backgroundCalls.get(id);
    if (!this.#backgroundCalls.delete(id)) return;
    for (const items of [this.items, this.#hiddenItems]) {
      const index = items.findLastIndex((item) => item.seq === seq);
      const call = items[index];
      if (call?.type === "call") items[index] = { ...call, backgroundEnd };
    }
  }

  #amend(callId: string, change: (call: CallItem) => Partial<CallItem>): void {
    const index = this.#openCalls.get(callIdOf(callId)) ?? -1;
    const call = this.items[index];
    if (call?.type === "call") this.items[index] = { ...call, ...change(call) };
  }
}
