import type { AgentOf } from "@baton/transcript";
import { type Completion, completionsOf } from "./completion.ts";
import { type Draft, draftOf, edit, lineEnd, lineStart } from "./editor.ts";
import type { History } from "./history.ts";
import type { Key } from "./terminal/keys.ts";

/** The input box: its text, its history and the commands that could complete it. */
export class Composer {
  draft: Draft = draftOf("");
  /** The completion that the arrows have chosen. Until they do, Enter sends exactly what was typed. */
  chosen?: number;
  readonly #history: History;
  readonly #session: () => AgentOf;

  constructor(history: History, session: () => AgentOf) {
    this.#session = session;
    this.#history = history;
  }

  get completions(): Completion[] {
    return this.#history.isBrowsing ? [] : completionsOf(this.draft.text, this.#session());
  }

  /** Empties it. The text stays in the history. */
  take(): string {
    const { text } = this.draft;
    this.#history.add(text);
    this.draft = draftOf("");
    this.chosen = undefined;
    return text;
  }

  /** Puts back text that could not be sent, before whatever has been typed since. */
  restore(text: string): void {
    this.draft = draftOf(this.draft.text ? `${text}\n${this.draft.text}` : text);
  }

  /** Returns the text if the key sends it. */
  press(key: Key): string | undefined {
    const { draft, completions, chosen } = this;
    const { text, cursor } = draft;
    const step = key.name === "up" ? -1 : key.name === "down" ? 1 : 0;
    const atEdge = step < 0 ? lineStart(draft) === 0 : lineEnd(draft) === text.length;
    this.chosen = undefined;
    if (step && completions.length > 0) {
      this.chosen = ((chosen ?? Math.min(-step, 0)) + step + completions.length) % completions.length;
    } else if (step && atEdge) {
      const recalled = this.#history.step(step < 0 ? 1 : -1, text);
      if (recalled !== text) this.draft = draftOf(recalled);
    } else if (key.name === "tab" || (key.name === "enter" && chosen !== undefined)) {
      const completion = completions[chosen ?? 0];
      if (completion) this.draft = draftOf(completion.text);
    } else if (key.name !== "enter") this.draft = edit(draft, key);
    else if (text[cursor - 1] !== "\\") return this.take();
    else this.draft = { text: `${text.slice(0, cursor - 1)}\n${text.slice(cursor)}`, cursor };
    return undefined;
  }
}
