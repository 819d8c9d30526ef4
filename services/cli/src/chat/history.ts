import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { limits } from "@baton/protocol";

function readEntries(file: string): string[] {
  // A line that a crash cut short is left out.
  return readFileSync(file, "utf8")
    .split("\n")
    .flatMap((line) => {
      try {
        return [String(JSON.parse(line))];
      } catch {
        return [];
      }
    });
}

const lineOf = (entry: string): string => `${JSON.stringify(entry)}\n`;

/** What was typed, in this run and earlier ones. Windows share the file by appending to it. */
export class InputHistory {
  readonly #file: string;
  #entries: string[] = [];
  /** How many entries back the composer is, and what it held before. */
  #back = 0;
  #unsent = "";

  constructor(file: string) {
    this.#file = file;
    this.#withFile(() => {
      const all = readEntries(file);
      this.#entries = all.slice(-limits.chat.historyEntries);
      if (all.length > 2 * limits.chat.historyEntries) writeFileSync(file, this.#entries.map(lineOf).join(""));
    });
  }

  get isBrowsing(): boolean {
    return this.#back > 0;
  }

  add(text: string): void {
    this.#back = 0;
    if (!text.trim() || text === this.#entries.at(-1)) return;
    this.#entries.push(text);
    if (text.length > limits.chat.historyEntryChars) return;
    this.#withFile(() => {
      mkdirSync(dirname(this.#file), { recursive: true, mode: 0o700 });
      appendFileSync(this.#file, lineOf(text), { mode: 0o600 });
    });
  }

  /** The text for the composer after a step to an older (1) or newer (-1) entry. */
  step(by: 1 | -1, current: string): string {
    const back = this.#back + by;
    if (back < 0 || back > this.#entries.length) return current;
    if (this.#back === 0) this.#unsent = current;
    this.#back = back;
    return this.#entries[this.#entries.length - back] ?? this.#unsent;
  }

  #withFile(use: () => void): void {
    try {
      use();
    } catch {
      // With no file yet, or a home that is read-only, history lasts for this run.
    }
  }
}
