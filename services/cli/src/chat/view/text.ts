import { safeLine, safeText } from "@baton/protocol";
import { Chalk } from "chalk";
import cliTruncate from "cli-truncate";
import stringWidth from "fast-string-width";
import { wrapAnsi } from "fast-wrap-ansi";

/** Only the sixteen colours of the user's own theme. */
export const style = new Chalk({ level: process.env.NO_COLOR || !process.stdout.isTTY ? 0 : 1 });
export const accent = style.cyan;

/** Text from outside, ready to be measured and styled. */
export function plain(text: string): string {
  return safeText(text).replaceAll("\t", "    ");
}

/** Breaks between words, and keeps each line's own indentation. */
export function wrap(text: string, width: number): string[] {
  return text.split("\n").flatMap((line) => {
    if (stringWidth(line) <= width) return [line];
    const indent = " ".repeat(Math.min(line.length - line.trimStart().length, width >> 1));
    const rows = wrapAnsi(line, Math.max(width - indent.length, 2), { hard: true }).split("\n");
    return rows.map((row) => indent + row);
  });
}

/** Breaks at the margin and drops no space, for code and commands. */
export function fold(text: string, width: number): string[] {
  const options = { hard: true, trim: false, wordWrap: false };
  return text
    .split("\n")
    .flatMap((line) => (stringWidth(line) <= width ? line : wrapAnsi(line, Math.max(width, 2), options).split("\n")));
}

/** Styles each line apart, so that no style runs on into the next. */
export function wrapIn(paint: (text: string) => string, text: string, width: number): string[] {
  return wrap(plain(text), width).map((line) => paint(line));
}

/** `mark` before the first line, and the others lined up under it. */
export function hang(mark: string, lines: readonly string[]): string[] {
  const indent = " ".repeat(stringWidth(mark));
  return lines.map((line, index) => (index === 0 ? mark + line : line && indent + line));
}

export function clip(line: string, width: number): string {
  return stringWidth(line) <= width ? line : cliTruncate(line, Math.max(width, 1));
}

/** Text from outside, on one line of at most `width` columns. */
export function oneLine(text: string, width: number): string {
  return clip(safeLine(text, Math.max(width, 1) * 4), width);
}

export function pad(text: string, width: number): string {
  return text + " ".repeat(Math.max(0, width - stringWidth(text)));
}

/** At most `count` of the items, with the one at `index` among them. */
export function around<Item>(items: readonly Item[], index: number, count: number): Item[] {
  const start = Math.max(0, Math.min(index - (count >> 1), items.length - count));
  return items.slice(start, start + count);
}

export function last<Item>(items: readonly Item[], count: number): Item[] {
  return count > 0 ? items.slice(-count) : [];
}

export function pointer(isHere: boolean): string {
  return isHere ? accent("❯ ") : "  ";
}
