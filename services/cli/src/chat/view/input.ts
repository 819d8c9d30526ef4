import stringWidth from "fast-string-width";
import type { Completion } from "../completion.ts";
import { graphemes, type TextBuffer } from "../editor.ts";
import type { Frame, Size } from "../terminal/screen.ts";
import { accent, around, pad, pointer, style } from "./text.ts";

/** The rows of the composer around its cursor. Text that is far from the cursor is never measured. */
export function inputFrame({ text, cursor }: TextBuffer, placeholder: string, { columns, rows }: Size): Frame {
  const width = Math.max(columns - 2, 2);
  const reach = rows * width;
  const start = Math.max(0, (Math.floor(cursor / reach) - 1) * reach);
  const lines: string[] = [];
  let line = "";
  let used = 0;
  let at = { row: 0, column: 0 };
  // The last line feed gives the cursor a place at the end.
  for (const { segment, index } of graphemes.segment(`${text.slice(start, cursor + reach)}\n`)) {
    const shown = segment === "\t" ? "    " : segment === "\n" ? "" : segment;
    const size = stringWidth(shown);
    if (used + size > width) {
      lines.push(line);
      [line, used] = ["", 0];
    }
    if (start + index <= cursor) at = { row: lines.length, column: used + 2 };
    line += shown;
    used += size;
    if (segment === "\n") {
      lines.push(line);
      [line, used] = ["", 0];
    }
  }
  const first = Math.max(0, Math.min(at.row - (rows >> 1), lines.length - rows));
  const mark = first > 0 || start > 0 ? style.dim("⋮ ") : accent.bold("› ");
  const shown = text ? lines.slice(first, first + rows) : [style.dim(placeholder)];
  return {
    lines: shown.map((row, index) => (index === 0 ? mark : "  ") + row),
    cursor: { ...at, row: at.row - first },
  };
}

export function completionLines(
  completions: readonly Completion[],
  chosen: number | undefined,
  rows: number,
): string[] {
  const width = Math.max(...completions.map(({ text }) => text.length)) + 1;
  const lines = completions.map(
    ({ text, about }, index) => pointer(index === chosen) + accent(pad(text, width)) + style.dim(about),
  );
  return around(lines, chosen ?? 0, rows);
}
