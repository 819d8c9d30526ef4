import ansi from "ansi-escapes";
import stringWidth from "fast-string-width";
import { clip } from "../view/text.ts";

export interface Size {
  columns: number;
  rows: number;
}

/** The part of the screen that is still changing. */
export interface Frame {
  lines: string[];
  cursor: { row: number; column: number };
}

/** Synchronised output avoids flicker. Wrapping is off, so that a mismeasured character can't add a row. */
const repaint = { begin: `\x1b[?2026h${ansi.cursorHide}`, noWrap: "\x1b[?7l", end: "\x1b[?7h\x1b[?25h\x1b[?2026l" };

/**
 * Finished lines go into the terminal's own scrollback, with one live frame below them. Ink would do this too, but it
 * erases the scrollback when the window gets shorter than its last frame, and draws nothing live where CI is set.
 */
export class Screen {
  readonly #output: NodeJS.WriteStream;
  #shown?: Frame;

  constructor(output: NodeJS.WriteStream) {
    this.#output = output;
  }

  /**
   * The largest frame. The last column is unused since terminals treat it differently, and one row is spare so that the
   * cursor can reach the frame's top.
   */
  get size(): Size {
    const { columns, rows } = this.#output;
    return { columns: Math.max((columns || 80) - 1, 1), rows: Math.max((rows || 24) - 1, 1) };
  }

  draw(finished: readonly string[], frame: Frame): void {
    const { columns, rows } = this.size;
    const first = Math.max(0, Math.min(frame.lines.length - rows, frame.cursor.row));
    const lines = frame.lines.slice(first, first + rows).map((line) => clip(line, columns));
    const cursor = { row: frame.cursor.row - first, column: Math.min(frame.cursor.column, columns) };
    const live = lines.map((line) => ansi.eraseLine + line).join("\n");
    const place = ansi.cursorMove(0, cursor.row - Math.max(lines.length - 1, 0)) + ansi.cursorTo(cursor.column);
    const above = finished.map((line) => `${ansi.eraseLine}${line}\n`).join("");
    this.#output.write(
      repaint.begin + this.#toTop() + above + repaint.noWrap + live + ansi.eraseDown + place + repaint.end,
    );
    this.#shown = { lines, cursor };
  }

  /** Takes the frame away, and leaves the cursor below the finished lines. */
  release(finished: readonly string[] = []): void {
    this.draw(finished, { lines: [""], cursor: { row: 0, column: 0 } });
  }

  /** A window that has become narrower has wrapped the frame's lines. */
  #toTop(): string {
    if (!this.#shown) return ansi.cursorLeft;
    const { lines, cursor } = this.#shown;
    const width = this.size.columns + 1;
    let rows = Math.floor(cursor.column / width);
    for (const line of lines.slice(0, cursor.row)) rows += Math.max(1, Math.ceil(stringWidth(line) / width));
    return ansi.cursorMove(0, -rows) + ansi.cursorLeft;
  }
}
