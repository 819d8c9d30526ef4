import type { Session } from "@baton/protocol";
import { shortId } from "../client/output/output.ts";
import type { Composer } from "./composer.ts";
import type { FollowedSession } from "./followed-session.ts";
import type { Form, Forms } from "./form.ts";
import { Scrollback } from "./scrollback.ts";
import { Attention } from "./terminal/attention.ts";
import type { Frame, Screen, Size } from "./terminal/screen.ts";
import { formBar, formChoices, formSubject } from "./view/form.ts";
import { completionLines, inputFrame } from "./view/input.ts";
import { aside, attachedLine, problem, spaced } from "./view/items.ts";
import { activityLines, inboxLines, statusLines, taskLines } from "./view/panels.ts";
import { accent, last, style } from "./view/text.ts";

/** What the display shows. */
export interface ChatState {
  readonly composer: Composer;
  readonly forms: Forms;
  readonly followed?: FollowedSession;
  /** The settings of the session that the first message will create. */
  readonly session: Session;
  readonly files: readonly { name: string }[];
  readonly isSending: boolean;
  readonly stoppedTurn?: number;
  /** Takes the place of the status line. */
  readonly hint: string;
}

const spinnerFrames = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";
const spinnerMs = 100;
const streamFrameMs = 30;

/** Decides when to draw, and how the rows of the screen are shared. */
export class Display {
  readonly #screen: Screen;
  readonly #state: ChatState;
  readonly #attention = new Attention(process.stdout);
  #finished: string[] = [];
  #shown?: { followed: FollowedSession; scrollback: Scrollback; failure?: string };
  #subject?: { form: Form; key: string; lines: string[]; printed: boolean };
  #timer?: NodeJS.Timeout;
  #dueAtMs = Number.POSITIVE_INFINITY;
  #restUntilMs = 0;
  #ended = false;

  constructor(screen: Screen, state: ChatState) {
    this.#screen = screen;
    this.#state = state;
  }

  /** Adds to the scrollback, after whatever of the transcript is final by now. */
  print(lines: (width: number) => string[]): void {
    this.#collect();
    this.#finished = this.#finished.concat(lines(this.#screen.size.columns));
    this.refresh();
  }

  expand(): void {
    this.print((width) => this.#shown?.scrollback.expand(width) ?? []);
  }

  /** Redraws at once, after user input. */
  refresh(): void {
    this.#drawAt(0);
  }

  /** Redraws after a session event. Drawing takes at most a quarter of the time, so that typing stays responsive. */
  refreshSoon(): void {
    this.#drawAt(this.#restUntilMs);
  }

  /** Stops drawing while `work` runs, since it prints its own progress. */
  async stepAside<Result>(work: () => Promise<Result>): Promise<Result> {
    this.end(() => []);
    try {
      return await work();
    } finally {
      this.#ended = false;
      this.#draw();
    }
  }

  end(lines: (width: number) => string[]): void {
    this.print(lines);
    this.#ended = true;
    clearTimeout(this.#timer);
    this.#attention.release();
    this.#screen.release(this.#finished.splice(0));
  }

  #drawAt(atMs: number): void {
    if (this.#ended || atMs >= this.#dueAtMs) return;
    clearTimeout(this.#timer);
    this.#dueAtMs = atMs;
    this.#timer = setTimeout(() => this.#draw(), Math.max(0, atMs - performance.now()));
  }

  #draw(): void {
    const { composer, forms, session, followed, isSending } = this.#state;
    const startMs = performance.now();
    this.#dueAtMs = Number.POSITIVE_INFINITY;
    this.#collect();
    forms.show(session.pending[0], composer.buffer.text, startMs);
    const frame = this.#frame(this.#screen.size, spinnerFrames.charAt((startMs / spinnerMs) % spinnerFrames.length));
    this.#screen.draw(this.#finished.splice(0), frame);
    this.#attention.show(session);
    const endMs = performance.now();
    this.#restUntilMs = endMs + Math.max(streamFrameMs, 3 * (endMs - startMs));
    const isMoving = session.state !== "idle" && !forms.current?.armed;
    if (isMoving || isSending || followed?.connected === false) {
      this.#drawAt(Math.max(endMs + spinnerMs, this.#restUntilMs));
    }
  }

  #collect(): void {
    const { followed } = this.#state;
    if (!followed) return;
    const { size } = this.#screen;
    const parts: string[][] = [];
    if (this.#shown?.followed !== followed) {
      this.#shown = { followed, scrollback: new Scrollback(followed.transcript) };
      const note = `Earlier messages are not shown: baton watch ${shortId(followed.id)}`;
      if (followed.isPartial || this.#shown.scrollback.skipped > 0) parts.push(spaced(aside(note, size.columns)));
    }
    parts.push(this.#shown.scrollback.takeFinished(size));
    const { failure } = followed;
    if (failure && !this.#shown.failure) parts.push(spaced(problem(failure, size.columns)));
    this.#shown.failure = failure;
    this.#finished = this.#finished.concat(...parts);
  }

  /** Shares out the rows from the bottom up: each part gets the rows that those below it leave. */
  #frame({ columns, rows }: Size, spinner: string): Frame {
    const { composer, forms, followed, session, files, hint } = this.#state;
    const { completions, chosen, buffer } = composer;
    const few = Math.max(1, Math.min(5, Math.floor(rows / 6)));
    const placeholder = session.head === 0 && !forms.current ? "Type a message, or / for commands" : "";
    const input = inputFrame(buffer, placeholder, { columns, rows: Math.max(1, Math.min(12, Math.floor(rows / 3))) });
    const status = hint ? [style.yellow(`  ${hint}`)] : statusLines(session, columns);
    const below = completions.length > 0 ? completionLines(completions, chosen, few * 2) : status;
    const rule = style.dim("─".repeat(columns));
    const inbox = [...inboxLines(session, columns, forms.current ? 1 : few), ...attachedLine(files, columns)];
    // Counted with the status line, so that opening the completions doesn't send a form to the scrollback.
    const room = rows - input.lines.length - status.length - inbox.length - 2;
    const tasks = followed ? taskLines(followed.transcript, columns, few) : [];
    const panels = forms.current
      ? this.#form(forms.current, columns, room)
      : [...this.#activity(spinner, columns), ...tasks];
    const live =
      followed && this.#shown ? this.#shown.scrollback.live(followed.subagents, spinner, { columns, rows }) : [];
    const above = last([...live, "", ...panels, ...inbox, rule], rows - input.lines.length - below.length);
    return {
      lines: [...above, ...input.lines, ...below],
      cursor: { ...input.cursor, row: above.length + input.cursor.row },
    };
  }

  #activity(spinner: string, width: number): string[] {
    const { followed, isSending, session, stoppedTurn } = this.#state;
    if (followed?.failure) return [];
    if (followed?.connected === false) return [style.yellow(`${spinner} Reconnecting to the coordinator`)];
    if (session.state === "running" && session.turn === stoppedTurn) return [`${accent(spinner)} Stopping`];
    const lines = followed ? activityLines(followed.transcript, spinner, width) : [];
    return lines.length === 0 && isSending ? [`${accent(spinner)} Sending`] : lines;
  }

  /** An approval that is too tall for the frame is printed to the scrollback, so that the user can read all of it. */
  #form(form: Form, columns: number, rows: number): string[] {
    const { session, composer } = this.#state;
    const barred = (lines: string[]): string[] => lines.map((line) => formBar + line);
    const key = `${form.replies.length} ${columns}`;
    if (this.#subject?.form !== form || this.#subject.key !== key) {
      this.#subject = { form, key, lines: barred(formSubject(form, session.id, columns - 2)), printed: false };
    }
    const subject = this.#subject;
    const choices = barred(formChoices(form, composer.buffer.text, columns - 2, rows - 3));
    if (!subject.printed && subject.lines.length + choices.length > rows) {
      this.#finished = this.#finished.concat(spaced(subject.lines));
      subject.printed = true;
    }
    const pointerUp = [subject.lines[0] ?? "", formBar + style.dim("The whole request is printed above.")];
    return [...(subject.printed ? pointerUp : subject.lines), ...choices];
  }
}
