import { join } from "node:path";
import { messageOf, type Session } from "@baton/protocol";
import { shortId } from "../client/output/output.ts";
import { Composer } from "./composer.ts";
import { type ChatState, Display } from "./display.ts";
import type { FollowedSession } from "./followed-session.ts";
import { type Form, Forms } from "./form.ts";
import { InputHistory } from "./history.ts";
import { type ChatSetup, InputSender } from "./sender.ts";
import { type Key, readKeys } from "./terminal/keys.ts";
import { Screen } from "./terminal/screen.ts";
import { aside, problem, spaced } from "./view/items.ts";
import { banner } from "./view/panels.ts";
import { accent, style, wrapIn } from "./view/text.ts";

const leaveHint = "Ctrl+C again leaves the chat";

/** Routes keys to the form, the composer or the session. */
export class Chat implements ChatState {
  readonly composer: Composer;
  readonly forms = new Forms();
  hint = "";
  stoppedTurn?: number;
  readonly #setup: ChatSetup;
  readonly #display = new Display(new Screen(process.stdout), this);
  readonly #sender: InputSender;
  #leave = (): void => {};
  #releaseKeyboard = (): void => {};

  constructor(setup: ChatSetup) {
    this.#setup = setup;
    this.composer = new Composer(new InputHistory(join(setup.home, "chat-history.jsonl")), () => this.#sender.session);
    this.#sender = new InputSender(setup, this.#display);
  }

  get followed(): FollowedSession | undefined {
    return this.#sender.followed;
  }

  get session(): Session {
    return this.followed?.transcript.session ?? this.#setup.session;
  }

  get files(): readonly { name: string }[] {
    return this.#sender.files;
  }

  get isSending(): boolean {
    return this.#sender.isBusy;
  }

  /** Returns when the user leaves. */
  async run(): Promise<void> {
    const { session } = this.#setup;
    const left = new Promise<void>((resolve) => {
      this.#leave = resolve;
    });
    if (session.id) await this.#sender.enter(session);
    else this.#display.print((width) => banner(session, width));
    this.#takeKeyboard();
    process.stdout.on("resize", () => this.#display.refresh());
    process.once("SIGTERM", this.#leave);
    await left;
    this.#releaseKeyboard();
    await this.#sender.finish();
    this.#display.end((width) => this.#farewell(width));
  }

  #takeKeyboard(): void {
    this.#releaseKeyboard = readKeys((key) => this.#press(key));
  }

  /** Suspends the process, as Ctrl-Z does outside raw mode. Returns when the shell resumes the job. */
  #suspend(): void {
    void this.#display.stepAside(async () => {
      this.#releaseKeyboard();
      process.kill(0, "SIGTSTP");
      this.#takeKeyboard();
    });
  }

  #press(key: Key): void {
    const { composer, forms, hint } = this;
    const typed = composer.buffer.text;
    const form = forms.current;
    const outcome = form?.press(key, typed) ?? "ignored";
    forms.noteKey(performance.now());
    this.hint = "";
    if (form && outcome !== "ignored") {
      if (outcome === "took text") composer.take();
      this.#answer(form);
    } else if (key.name === "ctrl+c") {
      if (hint === leaveHint) this.#leave();
      else if (!composer.take()) this.hint = leaveHint;
    } else if (key.name === "ctrl+d" && !typed) this.#leave();
    else if (key.name === "ctrl+z") this.#suspend();
    else if (key.name === "ctrl+o") this.#display.expand();
    else if (key.name === "escape") this.#stop();
    else this.#submit(composer.press(key) ?? "");
    this.#display.refresh();
  }

  #submit(text: string): void {
    if (/^\/(exit|quit)$/i.test(text.trim())) this.#leave();
    else if (text.trim()) {
      this.stoppedTurn = undefined;
      const shown = { queue: this.session.queue, pending: this.forms.seen(performance.now()) };
      this.#sender.submit(text, shown).catch((error: unknown) => {
        this.composer.restore(text);
        this.#complain(error);
      });
    }
  }

  #answer({ answer }: Form): void {
    if (!answer) return;
    this.#sender.act({ $case: "answer", value: answer }).catch((error: unknown) => {
      this.forms.current = undefined;
      this.#complain(error);
    });
  }

  #stop(): void {
    const { state, turn, lastDone } = this.session;
    if (state === "idle" && !this.isSending) return;
    if (state === "running") this.stoppedTurn = turn;
    // Naming the turn keeps a late Esc from stopping the next one.
    const value = { turn: lastDone === undefined ? turn : 0, itemId: "" };
    this.#sender.act({ $case: "stop", value }).catch((error: unknown) => {
      this.stoppedTurn = undefined;
      this.#complain(error);
    });
  }

  #complain(error: unknown): void {
    this.#display.print((width) => spaced(problem(messageOf(error), width)));
  }

  #farewell(width: number): string[] {
    const { id, state } = this.session;
    const unsent = this.isSending ? aside("The last input may not have arrived. ↑ recalls it next time.", width) : [];
    if (!id || this.followed?.failure) return spaced(unsent);
    const lead = state === "idle" ? "To come back:" : "The turn goes on without this window. To come back:";
    return spaced(unsent, [...wrapIn(style.dim, lead, width), accent(`  baton --resume ${shortId(id)}`)]);
  }
}
