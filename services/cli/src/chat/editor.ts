import stringWidth from "fast-string-width";
import type { Key } from "./terminal/keys.ts";

/** Text being written. `cursor` is an index into it, always between two graphemes. */
export interface Draft {
  text: string;
  cursor: number;
}

export const graphemes = new Intl.Segmenter();

export function draftOf(text: string): Draft {
  return { text, cursor: text.length };
}

type Motion = (draft: Draft) => number;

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
function sameColumn(draft: Draft, index: number): number {
  const { text, cursor } = draft;
  if (index < 0 || index > text.length) return cursor;
  const start = lineStart({ text, cursor: index });
  const end = lineEnd({ text, cursor: index });
  let columns = stringWidth(text.slice(lineStart(draft), cursor));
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
  up: (draft) => sameColumn(draft, lineStart(draft) - 1),
  down: (draft) => sameColumn(draft, lineEnd(draft) + 1),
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

/** The draft after a key. A key that means nothing here changes nothing. */
export function edit(draft: Draft, key: Key): Draft {
  const { text, cursor } = draft;
  const motion = motions[key.name];
  if (motion) return { text, cursor: motion(draft) };
  const other = deletions[key.name]?.(draft) ?? cursor;
  const before = text.slice(0, Math.min(cursor, other)) + (key.name === "newline" ? "\n" : key.text);
  return { text: before + text.slice(Math.max(cursor, other)), cursor: before.length };
}
