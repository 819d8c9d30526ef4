// Models can't tell some characters apart, and some can't write them: curly quotes, dashes, the narrow space in the name
// of a macOS screenshot, a letter and its accent as one character or as two.
import { limits } from "@baton/protocol";
import { diffWordsWithSpace } from "diff";

const plainForms: [RegExp, string][] = [
  [/[\u2018-\u201b\u2032\u02bc]/, "'"],
  [/[\u201c-\u201f\u2033]/, '"'],
  [/[\u2010-\u2015\u2212]/, "-"],
  [/\p{Zs}/u, " "],
  [/\u00ad|[\u200b-\u200f]|\u2060|\ufe0e|\ufe0f|\ufeff/, ""],
  // Romanian's letters with a comma below are often typed with a cedilla.
  [/\u0326/, "\u0327"],
];
/** The ellipsis, ligatures and full-width forms. Other compatibility forms, such as ², mean something else. */
const spelledOut = /[\u2026\ufb00-\ufb04\uff01-\uff5e]/;
const notAscii = /\P{ASCII}/gu;
const folded = new Map<string, string>();

function foldCharacter(character: string): string {
  let result = folded.get(character);
  if (result === undefined) {
    const decomposed = character.normalize(spelledOut.test(character) ? "NFKD" : "NFD");
    result = plainForms.reduce((text, [pattern, plain]) => text.replace(pattern, plain), decomposed);
    if (character.length === 1) folded.set(character, result);
  }
  return result;
}

/** The same for any two texts that differ only by look-alike characters. */
export function fold(text: string): string {
  return text.replace(notAscii, foldCharacter);
}

/** Maps rising offsets in `fold(text)` to offsets in `text`. One that falls inside a character maps to its end. */
function offsetMapper(text: string): (offset: number) => number {
  let at = 0;
  let foldedAt = 0;
  return (offset) => {
    while (foldedAt < offset && at < text.length) {
      const code = text.codePointAt(at) ?? 0;
      foldedAt += code < 0x80 ? 1 : foldCharacter(String.fromCodePoint(code)).length;
      at += code > 0xffff ? 2 : 1;
    }
    return at;
  };
}

/** The different spellings of `wanted` in `text`. Two are enough to show that it is ambiguous. */
export function spellingsOf(wanted: string, text: string): string[] {
  const [foldedWanted, foldedText] = [fold(wanted), fold(text)];
  const [toStart, toEnd] = [offsetMapper(text), offsetMapper(text)];
  const spellings = new Set<string>();
  let at = foldedWanted === "" ? -1 : foldedText.indexOf(foldedWanted);
  for (; at !== -1 && spellings.size < 2; at = foldedText.indexOf(foldedWanted, at + foldedWanted.length)) {
    const spelling = text.slice(toStart(at), toEnd(at + foldedWanted.length));
    // "cafe" is found in the folded "café", but is not a spelling of it.
    if (fold(spelling) === foldedWanted) spellings.add(spelling);
  }
  return [...spellings];
}

/** `newText`, with the file's own characters wherever it repeats `oldText`, which the file spells as `actual`. */
export function respell(newText: string, oldText: string, actual: string): string {
  const toActual = offsetMapper(actual);
  let offset = 0;
  let result = "";
  const changes = diffWordsWithSpace(oldText, newText, { maxEditLength: 2 * limits.maxDiffLines }) ?? [];
  for (const { added, removed, value } of changes) {
    const start = toActual(offset);
    if (!added) offset += fold(value).length;
    if (!removed) result += added ? value : actual.slice(start, toActual(offset));
  }
  return fold(result) === fold(newText) ? result : newText;
}
