import { safeLine } from "@baton/protocol";
import prettyBytes from "pretty-bytes";

/** Short work shows no progress, and output that isn't a terminal gets it less often. */
const everyMs = process.stderr.isTTY ? 100 : 2000;

/** Bytes done so far, on stderr. At a terminal it is one line that is redrawn. */
export class ProgressLine {
  #dueMs?: number;
  #isShown = false;

  show(activity: string, doneBytes: number, totalBytes: number): void {
    this.#dueMs ??= performance.now() + 100;
    if (performance.now() < this.#dueMs) return;
    this.#dueMs = performance.now() + everyMs;
    const text = `${safeLine(activity)}: ${prettyBytes(doneBytes)} of ${prettyBytes(totalBytes)}`;
    this.#isShown = process.stderr.isTTY;
    process.stderr.write(this.#isShown ? `\r${text}\x1b[K` : `${text}\n`);
  }

  clear(): void {
    if (this.#isShown) process.stderr.write("\r\x1b[K");
    this.#isShown = false;
    this.#dueMs = undefined;
  }
}
