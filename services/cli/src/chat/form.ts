import type { Answer, Pending, Question, Reply } from "@baton/protocol";
import type { Key } from "./terminal/keys.ts";

interface Choice {
  label: string;
  decision: Answer["decision"];
}

function approvalChoices({ rules }: Pending): Choice[] {
  const lasting: Choice[] = [
    { label: "Allow, and add the rule for this session", decision: "session" },
    { label: "Allow, and add the rule always", decision: "always" },
  ];
  return [
    { label: "Allow once", decision: "once" },
    { label: "Deny", decision: "deny" },
    ...(rules.length > 0 ? lasting : []),
  ];
}

/** Whether the form ignored a key (the composer then gets it), handled it, or also consumed the composer's text. */
export type Outcome = "ignored" | "handled" | "took text";

/** An approval or a set of questions, as far as the user has answered it. */
export class Form {
  readonly pending: Pending;
  /** Until the form is armed, every key goes to the composer. See `Forms`. */
  armed = false;
  highlighted = 0;
  readonly ticked = new Set<number>();
  readonly replies: Reply[] = [];
  /** Set once it is complete. */
  answer?: Answer;

  constructor(pending: Pending) {
    this.pending = pending;
  }

  get question(): Question | undefined {
    return this.pending.questions[Math.min(this.replies.length, this.pending.questions.length - 1)];
  }

  get options(): string[] {
    return this.question?.options ?? approvalChoices(this.pending).map(({ label }) => label);
  }

  /** `typed` is what the composer holds. No letter is a shortcut: only Enter answers. */
  press(key: Key, typed: string): Outcome {
    if (!this.armed || this.answer) return "ignored";
    if (typed) return key.name === "enter" && this.#enterText(typed.trim()) ? "took text" : "ignored";
    const count = this.options.length;
    if (count === 0) return "ignored";
    if (key.name === "up") this.highlighted = (this.highlighted + count - 1) % count;
    else if (key.name === "down") this.highlighted = (this.highlighted + 1) % count;
    else if (key.name === "enter") this.#choose(this.ticked.size > 0 ? [...this.ticked] : [this.highlighted]);
    else if (key.text !== " " || !this.question?.multiple) return "ignored";
    else if (!this.ticked.delete(this.highlighted)) this.ticked.add(this.highlighted);
    return "handled";
  }

  #enterText(text: string): boolean {
    const { question, options } = this;
    const picked = text.split(/[\s,]+/).map((part) => (/^\d+$/.test(part) ? Number(part) - 1 : -1));
    if (picked.every((index) => index in options) && (picked.length === 1 || question?.multiple)) this.#choose(picked);
    else if (!question || !text || /^\/[a-z]+(\s|$)|\\$/i.test(text)) return false;
    else this.#reply([text]);
    return true;
  }

  #choose(indexes: number[]): void {
    if (this.question) this.#reply(this.options.filter((_, index) => indexes.includes(index)));
    else this.#finish(approvalChoices(this.pending)[indexes[0] ?? -1]?.decision ?? "deny");
  }

  #reply(values: string[]): void {
    this.replies.push({ values });
    this.highlighted = 0;
    this.ticked.clear();
    if (this.replies.length === this.pending.questions.length) this.#finish("reply");
  }

  #finish(decision: Answer["decision"]): void {
    this.answer = { callId: this.pending.callId, decision, why: "", replies: this.replies };
  }
}

/** Longer than the pause between two keys of someone who is typing, and than it takes to notice a prompt. */
export const quietMs = 700;

/**
 * The form for the first call that waits. It is armed only after it has been on the screen for `quietMs` with an empty
 * composer and no key pressed, so a key that was meant for the composer, or for the form before it, can't answer it.
 */
export class Forms {
  current?: Form;
  #shownAtMs = 0;
  #keyAtMs = 0;

  noteKey(nowMs: number): void {
    this.#keyAtMs = nowMs;
  }

  /** Called for each frame that is drawn. */
  show(pending: Pending | undefined, typed: string, nowMs: number): void {
    const shown = this.current?.pending;
    if (pending?.callId !== shown?.callId || pending?.summary !== shown?.summary) {
      this.current = pending && new Form(pending);
      this.#shownAtMs = nowMs;
    }
    if (this.current && !typed && nowMs - Math.max(this.#shownAtMs, this.#keyAtMs) >= quietMs)
      this.current.armed = true;
  }

  /** The call that a typed `/approve` refers to. */
  seen(nowMs: number): Pending | undefined {
    return nowMs - this.#shownAtMs >= quietMs ? this.current?.pending : undefined;
  }
}
