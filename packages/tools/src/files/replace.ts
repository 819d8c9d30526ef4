export interface Replacement {
  oldText: string;
  newText: string;
  all: boolean;
}

const toLf = (text: string): string => text.replaceAll("\r\n", "\n");

/** Replaces text whatever its line ends, and leaves every other byte as it was, even where that isn't valid UTF-8. */
export function replaceText(
  content: Buffer,
  encoding: "utf-8" | "utf-16le",
  { oldText, newText, all }: Replacement,
): { content: Buffer; replaced: number } {
  // Read as Latin-1, any bytes make the round trip.
  const view = encoding === "utf-8" ? "latin1" : encoding;
  const asViewed = (text: string): string => Buffer.from(toLf(text), encoding).toString(view);
  const original = content.toString(view);
  const text = toLf(original);
  const [from, to] = [asViewed(oldText), asViewed(newText)];

  const starts = occurrences(text, from, all);
  if (starts.length === 0) throw new Error(explainMiss(text, from));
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
    const at = originalOffset(start + lead);
    if (lineEnd < at && at <= lastLineEnd) lineEnd = original.indexOf("\n", at);
    pieces.push(
      original.slice(copied, at),
      original[lineEnd - 1] === "\r" ? inserted.replaceAll("\n", "\r\n") : inserted,
    );
    copied = originalOffset(start + from.length - trail);
  }
  return { content: Buffer.from(pieces.join("") + original.slice(copied), view), replaced: starts.length };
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

function explainMiss(text: string, wanted: string): string {
  const at = text.indexOf(/[^ \t\n](?:[^\n]*[^ \t\n])?/.exec(wanted)?.[0] ?? wanted);
  const hint =
    at === -1 ? "" : ` Its first line is at line ${lineAt(text, at)}, but indentation or a later line differs.`;
  return `old_text is not in the file.${hint} Read the file again and copy the text exactly.`;
}
