import type { AgentOf } from "@baton/transcript";
import { type Completion, completionsOf } from "./completion.ts";
import { bufferOf, edit, lineEnd, lineStart, type TextBuffer } from "./editor.ts";
import type { InputHistory } from "./history.ts";
import type { Key } from "./terminal/keys.ts";

/** The input box: its text, its history and the commands that could complete it. */
export class Composer {
  buffer: TextBuffer = bufferOf("");
  /** The completion that the arrows have chosen. Until they do, Enter sends exactly what was typed. */
  chosen?: number;
  readonly #history: InputHistory;
  readonly #session: () => AgentOf;

  constructor(history: InputHistory, session: () => AgentOf) {
    this.#session = session;
    this.#history = history;
  }

  get completions(): Completion[] {
    return this.#history.isBrowsing ? [] : completionsOf(this.buffer.text, this.#session());
  }

  /** Empties it. The text stays in the history. */
  take(): string {
    const { text } = this.buffer;
    this.#history.add(text);
    this.buffer = bufferOf("");
    this.chosen = undefined;
    return text;
  }

  /** Puts back text that could not be sent, before whatever has been typed since. */
  restore(text: string): void {
    this.buffer = bufferOf(this.buffer.text ? `${text}\n${this.buffer.text}` : text);
  }

  /** Returns the text if the key sends it. */
  press(key: Key): string | undefined {
    const { buffer, completions, chosen } = this;
    const { text, cursor } = buffer;
    const step = key.name === "up" ? -1 : key.name === "down" ? 1 : 0;
    const atEdge = step < 0 ? lineStart(buffer) === 0 : lineEnd(buffer) === text.length;
    this.chosen = undefined;
    if (step && completions.length > 0) {
      this.chosen = ((chosen ?? Math.min(-step, 0)) + step + completions.length) % completions.length;
    } else if (step && atEdge) {
      const recalled = this.#history.step(step < 0 ? 1 : -1, text);
      if (recalled !== text) this.buffer = bufferOf(recalled);
    } else if (key.name === "tab" || (key.name === "enter" && chosen !== undefined)) {
      const completion = completions[chosen ?? 0];
      if (completion) this.buffer = bufferOf(completion.text);
    } else if (key.name !== "enter") this.buffer = edit(buffer, key);
    else if (text[cursor - 1] !== "\\") return this.take();
    else this.buffer = { text: `${text.slice(0, cursor - 1)}\n${text.slice(cursor)}`, cursor };
    return undefined;
  }
}
