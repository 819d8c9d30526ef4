interface Fence {
  opening: string;
  marker: string;
}

/** The code block that is open after `line`. */
function fenceAfter(open: Fence | undefined, line: string): Fence | undefined {
  const [, indent = "", marker, info = ""] = /^( {0,12})(`{3,100}(?!.*`)|~{3,100})(.*)$/.exec(line.trimEnd()) ?? [];
  if (!marker) return open;
  if (!open) return { opening: `${indent}${marker}${info.slice(0, 40)}`, marker };
  return marker.startsWith(open.marker) && !info ? undefined : open;
}

const graphemes = new Intl.Segmenter();

/** Where to end a part: after a paragraph, else a line, else a word, as long as that leaves it half full. */
function cutOf(text: string, room: number): number {
  const head = text.slice(0, room);
  for (const gap of ["\n\n", "\n", " ", "。"]) {
    const at = head.lastIndexOf(gap);
    if (at >= room / 2) return at + gap.length;
  }
  return graphemes.segment(text.slice(0, room + 2)).containing(room)?.index || room;
}

/** Cuts Markdown into messages. A code block moves whole to the next if it fits there, or else is closed and reopened. */
export function* splitMessage(text: string, maxChars: number): Generator<string> {
  let rest = text;
  while (rest.length > maxChars) {
    let cut = cutOf(rest, maxChars - 120);
    let open: Fence | undefined;
    let openedAt = 0;
    let offset = 0;
    for (const line of rest.slice(0, cut).split("\n")) {
      if (!open) openedAt = offset;
      open = fenceAfter(open, line);
      offset += line.length + 1;
    }
    if (open && rest.slice(0, openedAt).trim()) [cut, open] = [openedAt, undefined];
    const part = rest.slice(0, cut);
    const closing = open && `${part.endsWith("\n") ? "" : "\n"}${/^ */.exec(open.opening)?.[0]}${open.marker}`;
    if (part.trim()) yield closing ? part + closing : part.trimEnd();
    rest = (open ? `${open.opening}\n` : "") + rest.slice(cut);
  }
  if (rest.trim()) yield rest;
}

/** A code block that nothing in `text` can end, with the marks that would reorder or hide a part of it made visible. */
export function codeBlock(text: string, language = ""): string {
  const shown = text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, (mark) => `\\u{${mark.charCodeAt(0).toString(16)}}`);
  const longest = (shown.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 2);
  const marker = "`".repeat(longest + 1);
  return `${marker}${language}\n${shown}\n${marker}`;
}

export function quoted(text: string): string {
  return text.replace(/^/gm, "> ");
}
