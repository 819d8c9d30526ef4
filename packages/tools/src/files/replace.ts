import { isUtf8 } from "node:buffer";
import { limits } from "@baton/protocol";
import { decodeText, type Encoding, encodingOf } from "@baton/protocol/text";
import { clip } from "../text.ts";
import { respell, spellingsOf } from "./look-alikes.ts";
import { nearestLines } from "./nearest-lines.ts";

export interface Replacement {
  oldText: string;
  newText: string;
  all: boolean;
}

const toLf = (text: string): string => text.replaceAll("\r\n", "\n");

/** A file's code units as a string, and back. Unlike decoding, this keeps bytes that aren't valid. */
interface Units {
  read(bytes: Buffer): string;
  write(units: string): Buffer;
  of(text: string): string;
}

const unitsOf: Record<Encoding, Units> = {
  "utf-8": {
    read: (bytes) => bytes.toString("latin1"),
    write: (units) => Buffer.from(units, "latin1"),
    of: (text) => Buffer.from(text).toString("latin1"),
  },
  "utf-16le": {
    read: (bytes) => bytes.toString("utf16le"),
    write: (units) => Buffer.from(units, "utf16le"),
    of: (text) => text,
  },
  "utf-16be": {
    read: (bytes) => Buffer.from(bytes).swap16().toString("utf16le"),
    write: (units) => Buffer.from(units, "utf16le").swap16(),
    of: (text) => text,
  },
};

const unknownEncoding =
  "The file is not UTF-8, so old_text and new_text must be ASCII, and can't begin right after a character that isn't. Use a command such as iconv.";

export interface Replaced {
  content: Buffer;
  replaced: number;
  /** The file spelled `oldText` with other characters that look the same. */
  isLookAlike?: boolean;
}

/** Replaces text whatever its line ends, and leaves every other byte as it was, even where that isn't valid UTF-8. */
export function replaceText(content: Buffer, replacement: Replacement): Replaced {
  const exact = replaceExactly(content, replacement);
  if (exact) return exact;
  const text = toLf(decodeText(content));
  const [oldText, newText] = [toLf(replacement.oldText), toLf(replacement.newText)];
  const [actual, another] = spellingsOf(oldText, text);
  if (actual !== undefined && another !== undefined) {
    const spellings = [actual, another].map((each) => `Line ${lineAt(text, text.indexOf(each))}:\n${excerpt(each)}`);
    const lead = "old_text is not in the file, but several texts look like it. Copy one, or add lines around it.";
    throw new Error([lead, ...spellings].join("\n"));
  }
  const alike =
    actual && replaceExactly(content, { ...replacement, oldText: actual, newText: respell(newText, oldText, actual) });
  if (alike) return { ...alike, isLookAlike: true };
  const nearest = nearestLines(text, oldText);
  if (!nearest) throw new Error("old_text is not in the file. Read the file again and copy the text exactly.");
  const lead = `old_text is not in the file. The nearest text is at line ${nearest.first}. Copy it exactly, with its indentation:`;
  throw new Error(`${lead}\n${excerpt(nearest.text)}`);
}

function excerpt(text: string): string {
  return clip(text, limits.previewBytes);
}

function replaceExactly(content: Buffer, { oldText, newText, all }: Replacement): Replaced | undefined {
  const encoding = encodingOf(content);
  // As `echo x >> file` leaves it.
  if (encoding !== "utf-8" && content.length % 2 === 1)
    throw new Error("The file is only in part UTF-16. Use a command.");
  const isUnknown = encoding === "utf-8" && !isUtf8(content);
  if (isUnknown && /\P{ASCII}/u.test(oldText + newText)) throw new Error(unknownEncoding);
  const units = unitsOf[encoding];
  const original = units.read(content);
  const text = toLf(original);
  const [from, to] = [units.of(toLf(oldText)), units.of(toLf(newText))];

  const starts = occurrences(text, from, all);
  if (starts.length === 0) return undefined;
  if (starts.length > 1 && !all) {
    const lines = starts.map((start) => lineAt(text, start)).join(" and ");
    throw new Error(
      `old_text occurs more than once, first at lines ${lines}. Add lines around it, or set replace_all.`,
    );
  }

  // Context that old and new share keeps its own line ends, which may be mixed.
  const shortest = Math.min(from.length, to.length);
  let lead = 0;
  while (lead < shortest && from[lead] === to[lead]) lead++;
  let trail = 0;
  while (lead + trail < shortest && from.at(-1 - trail) === to.at(-1 - trail)) trail++;
  const inserted = to.slice(lead, to.length - trail);

  const originalOffset = offsetMapper(original);
  const pieces: string[] = [];
  let copied = 0;
  let lineEnd = original.indexOf("\n");
  const lastLineEnd = original.lastIndexOf("\n");
  for (const start of starts) {
    // In Shift JIS, GBK and Big5, a character's later bytes can look like ASCII from "0" on.
    if (isUnknown && text.charAt(start - 1) > "\x7f" && text.charAt(start) >= "0") throw new Error(unknownEncoding);
    const at = originalOffset(start + lead);
    if (lineEnd < at && at <= lastLineEnd) lineEnd = original.indexOf("\n", at);
    pieces.push(
      original.slice(copied, at),
      original[lineEnd - 1] === "\r" ? inserted.replaceAll("\n", "\r\n") : inserted,
    );
    copied = originalOffset(start + from.length - trail);
  }
  return { content: units.write(pieces.join("") + original.slice(copied)), replaced: starts.length };
}

/** Without `all`, two are enough to refuse, and overlapping ones count. */
function occurrences(text: string, part: string, all: boolean): number[] {
  const starts: number[] = [];
  let at = text.indexOf(part);
  while (at !== -1 && (all || starts.length < 2)) {
    starts.push(at);
    at = text.indexOf(part, at + (all ? part.length : 1));
  }
  return starts;
}

/** Maps rising offsets in the text with LF line ends to offsets in `original`. */
function offsetMapper(original: string): (offset: number) => number {
  let removed = 0;
  let next = original.indexOf("\r\n");
  return (offset) => {
    while (next !== -1 && next - removed < offset) {
      removed++;
      next = original.indexOf("\r\n", next + 2);
    }
    return offset + removed;
  };
}

function lineAt(text: string, offset: number): number {
  return text.slice(0, offset).split("\n").length;
}
