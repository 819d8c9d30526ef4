import stringWidth from "fast-string-width";
import type { Key } from "./terminal/keys.ts";

/** Text being written. `cursor` is an index into it, always between two graphemes. */
export interface TextBuffer {
  text: string;
  cursor: number;
}

export const graphemes = new Intl.Segmenter();

export function bufferOf(text: string): TextBuffer {
  return { text, cursor: text.length };
}

type Motion = (buffer: TextBuffer) => number;

const left: Motion = ({ text, cursor }) => graphemes.segment(text).containing(cursor - 1)?.index ?? 0;
const right: Motion = ({ text, cursor }) => cursor + (graphemes.segment(text).containing(cursor)?.segment.length ?? 0);
export const lineStart: Motion = ({ text, cursor }) => text.slice(0, cursor).lastIndexOf("\n") + 1;
export const lineEnd: Motion = ({ text, cursor }) => `${text}\n`.indexOf("\n", cursor);
const wordRight: Motion = ({ text, cursor }) => cursor + (/^\s*\S*/.exec(text.slice(cursor))?.[0].length ?? 0);
const wordLeft: Motion = ({ text, cursor }) => {
  let at = text.slice(0, cursor).trimEnd().length;
  while (/\S/.test(text.charAt(at - 1))) at--;
  return at;
};

/** The same column in the line that holds `index`. */
function sameColumn(buffer: TextBuffer, index: number): number {
  const { text, cursor } = buffer;
  if (index < 0 || index > text.length) return cursor;
  const start = lineStart({ text, cursor: index });
  const end = lineEnd({ text, cursor: index });
  let columns = stringWidth(text.slice(lineStart(buffer), cursor));
  for (const part of graphemes.segment(text.slice(start, end))) {
    columns -= stringWidth(part.segment);
    if (columns < 0) return start + part.index;
  }
  return end;
}

const motions: Record<string, Motion> = {
  left,
  "ctrl+b": left,
  right,
  "ctrl+f": right,
  home: lineStart,
  "ctrl+a": lineStart,
  end: lineEnd,
  "ctrl+e": lineEnd,
  "ctrl+left": wordLeft,
  "alt+left": wordLeft,
  "alt+b": wordLeft,
  "ctrl+right": wordRight,
  "alt+right": wordRight,
  "alt+f": wordRight,
  up: (buffer) => sameColumn(buffer, lineStart(buffer) - 1),
  down: (buffer) => sameColumn(buffer, lineEnd(buffer) + 1),
};

const deletions: Record<string, Motion> = {
  backspace: left,
  delete: right,
  "ctrl+d": right,
  "ctrl+w": wordLeft,
  "alt+backspace": wordLeft,
  "alt+d": wordRight,
  "ctrl+u": lineStart,
  "ctrl+k": lineEnd,
};

/** The buffer after a key press. Unknown keys change nothing. */
export function edit(buffer: TextBuffer, key: Key): TextBuffer {
  const { text, cursor } = buffer;
  const motion = motions[key.name];
  if (motion) return { text, cursor: motion(buffer) };
  const other = deletions[key.name]?.(buffer) ?? cursor;
  const before = text.slice(0, Math.min(cursor, other)) + (key.name === "newline" ? "\n" : key.text);
  return { text: before + text.slice(Math.max(cursor, other)), cursor: before.length };
}
