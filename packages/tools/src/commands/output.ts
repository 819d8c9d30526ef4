import { appendFileSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { limits, type Mask } from "@baton/protocol";
import { OutputMask } from "./output-mask.ts";
import { Screen } from "./screen.ts";

const halfBytes = limits.toolOutputBytes / 2;
const nothing = Buffer.alloc(0);

/** A command's output, in bounded memory: the head and tail of what the model has yet to see, and a file for more. */
export class Output {
  /** For the model, after the output that it takes next. */
  readonly notes: string[] = [];
  readonly #spillPath: string;
  readonly #onSpill: () => void;
  readonly #mask?: OutputMask;
  #head = nothing;
  #tail = nothing;
  #unreadBytes = 0;
  #spilledBytes = 0;
  #isSpillOpen = true;
  #liveBytes = 0;
  #recent = "";
  #watcher: ((text: string) => void) | undefined;
  readonly #liveDecoder = new StringDecoder();
  readonly #screen = new Screen((text) => {
    this.#recent = (this.#recent + text).slice(-limits.shownOutputChars);
    this.#keep(Buffer.from(text));
  });

  constructor(spillPath: string, onSpill: () => void, mask?: Mask) {
    if (mask && !mask.isEmpty) this.#mask = new OutputMask(mask);
    this.#spillPath = spillPath;
    this.#onSpill = onSpill;
  }

  /** The end of all the output, for a person. It takes nothing from the model. */
  get recent(): string {
    return (this.#recent + this.#screen.text).slice(-limits.shownOutputChars).toWellFormed();
  }

  watch(watcher: ((text: string) => void) | undefined): void {
    this.#watcher = watcher;
  }

  /** The caller reuses `chunk`, so it must not be kept. */
  add(chunk: Buffer): void {
    this.#pass(this.#mask?.write(chunk) ?? chunk);
  }

  /** Nothing more will come, so what was held back as the possible start of a secret is none. */
  end(): void {
    if (this.#mask) this.#pass(this.#mask.end());
  }

  #pass(chunk: Buffer): void {
    this.#show(chunk);
    this.#screen.write(chunk);
  }

  #keep(chunk: Buffer): void {
    if (this.#spilledBytes > 0) this.#spill(chunk);
    else if (this.#unreadBytes + chunk.length > limits.toolOutputBytes) {
      this.#spill(Buffer.concat([this.#head, this.#tail, chunk]));
    }
    this.#unreadBytes += chunk.length;
    const room = halfBytes - this.#head.length;
    if (room > 0) this.#head = Buffer.concat([this.#head, chunk.subarray(0, room)]);
    const rest = chunk.subarray(room).subarray(-halfBytes);
    const kept = this.#tail.subarray(Math.max(0, this.#tail.length + rest.length - halfBytes));
    if (rest.length > 0) this.#tail = Buffer.concat([kept, rest]);
  }

  /** What came since the last call, then each note on a line of its own. */
  take(ending: string[]): string {
    const notes = [...ending, ...this.notes.splice(0)];
    this.#screen.flush();
    const omitted = this.#unreadBytes - this.#head.length - this.#tail.length;
    const decoder = new StringDecoder();
    let text = decoder.write(this.#head);
    if (omitted > 0) {
      text += `\n[${omitted} bytes are left out here.${this.#whereSpilled()}]\n`;
      // The cut may fall inside a character.
      text += this.#tail.toString().replace(/^\uFFFD{1,3}/, "");
    } else text += decoder.write(this.#tail);
    this.#head = this.#tail = nothing;
    this.#unreadBytes = 0;
    const lineEnd = text === "" || text.endsWith("\n") || notes.length === 0 ? "" : "\n";
    return text + lineEnd + notes.map((note) => `[${note}]`).join("\n");
  }

  #whereSpilled(): string {
    if (!this.#isSpillOpen) return "";
    const part = this.#spilledBytes < limits.spillFileBytes ? "The output is" : `The first ${this.#spilledBytes} are`;
    return ` ${part} in ${this.#spillPath}, for read_file or search_files.`;
  }

  #show(chunk: Buffer): void {
    const room = limits.liveOutputBytes - this.#liveBytes;
    if (!this.#watcher || room < 0) return;
    this.#liveBytes += chunk.length;
    const notice = chunk.length > room ? "\n[Further output is not shown live.]\n" : "";
    const text = this.#liveDecoder.write(chunk.subarray(0, room)) + notice;
    if (text !== "") this.#watcher(text);
  }

  #spill(bytes: Buffer): void {
    const fitting = bytes.subarray(0, limits.spillFileBytes - this.#spilledBytes);
    if (!this.#isSpillOpen || fitting.length === 0) return;
    try {
      if (this.#spilledBytes === 0) {
        mkdirSync(dirname(this.#spillPath), { recursive: true, mode: 0o700 });
        this.#onSpill();
      }
      appendFileSync(this.#spillPath, fitting, { mode: 0o600 });
      this.#spilledBytes += fitting.length;
    } catch {
      // With a full disk the middle of the output is lost, and the command goes on.
      this.#isSpillOpen = false;
    }
  }
}
