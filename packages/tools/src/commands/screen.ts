// biome-ignore-all lint/suspicious/noControlCharactersInRegex: this file interprets them.
import { StringDecoder } from "node:string_decoder";

/** A carriage return or backspace, a CSI sequence with its parameters and letter, an OSC string, any other escape. */
const control = /[\r\x08]|\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]/g;
const unfinishedEscape = /\x1b(?:\[[0-?]{0,64}[ -/]?|\][^\x07\x1b\n]{0,2048}\x1b?|[ -/])?$/;

/** How much text the cursor can still go back into. A line that is longer is wrapped, with no line end added. */
const reachChars = 8192;

/**
 * Turns a command's output into what a terminal would end up showing: a progress bar leaves its last state, and colours
 * go. It works on the stream, before output is cut to size, so that redrawing crowds nothing out.
 */
export class Screen {
  readonly #onText: (text: string) => void;
  readonly #decoder = new StringDecoder();
  #unfinished = "";
  /** Whole lines, each with its line end. */
  #above = "";
  #line = "";
  /** The nearest is last. */
  #below: string[] = [];
  #column = 0;

  /** `onText` gets what can no longer change. */
  constructor(onText: (text: string) => void) {
    this.#onText = onText;
  }

  write(chunk: Buffer): void {
    const whole = this.#unfinished + this.#decoder.write(chunk);
    const hasEscape = whole.includes("\x1b");
    this.#unfinished = (hasEscape && unfinishedEscape.exec(whole)?.[0]) || "";
    const text = whole.slice(0, whole.length - this.#unfinished.length);
    let at = 0;
    if (hasEscape || text.includes("\r") || text.includes("\b")) {
      for (const { 0: sequence, 1: parameter, 2: letter, index } of text.matchAll(control)) {
        this.#print(text.slice(at, index));
        this.#perform(letter ?? sequence, Number.parseInt(parameter ?? "", 10) || 0);
        at = index + sequence.length;
      }
    }
    this.#print(text.slice(at));
  }

  /** What is on the screen, and may still change. */
  get text(): string {
    return this.#above + [this.#line, ...this.#below.toReversed()].join("\n");
  }

  /** Gives up all that is on the screen. Later output starts on an empty one. */
  flush(): void {
    this.#onText(this.text);
    this.#above = this.#line = "";
    this.#below = [];
    this.#column = 0;
  }

  #print(text: string): void {
    let at = 0;
    for (let end = text.indexOf("\n"); end !== -1; end = text.indexOf("\n", at)) {
      // On an empty last line nothing can be overwritten, so all whole lines go at once.
      if (this.#line === "" && this.#column === 0 && this.#below.length === 0) end = text.lastIndexOf("\n");
      this.#overwrite(text.slice(at, end));
      this.#down();
      this.#column = 0;
      at = end + 1;
    }
    this.#overwrite(text.slice(at));
    if (this.#line.length > reachChars) this.flush();
    else if (this.#above.length > 2 * reachChars) {
      const cut = this.#above.indexOf("\n", this.#above.length - reachChars) + 1;
      this.#onText(this.#above.slice(0, cut));
      this.#above = this.#above.slice(cut);
    }
  }

  #overwrite(text: string): void {
    if (text === "") return;
    const end = this.#column + text.length;
    this.#line = this.#line.slice(0, this.#column).padEnd(this.#column) + text + this.#line.slice(end);
    this.#column = end;
  }

  #down(): void {
    this.#above += `${this.#line}\n`;
    this.#line = this.#below.pop() ?? "";
  }

  #up(): void {
    const start = this.#above.length > 1 ? this.#above.lastIndexOf("\n", this.#above.length - 2) + 1 : 0;
    this.#below.push(this.#line);
    this.#line = this.#above.slice(start, -1);
    this.#above = this.#above.slice(0, start);
  }

  /** The letters are those of ECMA-48's sequences that move the cursor or erase. */
  #perform(action: string, parameter: number): void {
    const count = Math.min(parameter || 1, reachChars);
    if (action === "A" || action === "F") for (let n = count; n > 0 && this.#above !== ""; n--) this.#up();
    if (action === "B" || action === "E") for (let n = count; n > 0 && this.#below.length > 0; n--) this.#down();
    if (action === "\r" || action === "E" || action === "F") this.#column = 0;
    if (action === "\b" || action === "D") this.#column = Math.max(this.#column - count, 0);
    if (action === "C") this.#column = Math.min(this.#column + count, reachChars);
    if (action === "G") this.#column = count - 1;
    if ((action === "K" || action === "J") && parameter === 0) this.#line = this.#line.slice(0, this.#column);
    if (action === "K" && parameter === 1) this.#line = " ".repeat(this.#column) + this.#line.slice(this.#column);
    if (action === "K" && parameter === 2) this.#line = "";
    if (action === "J" && parameter === 0) this.#below = [];
  }
}
