// Baton splits text into words itself. Postgres could ignore accents only with an extension, and can't split Chinese.
import { limits } from "@baton/protocol";
import type { Term as IndexTerm } from "../store/search/terms.ts";

/** Latin, Greek and Cyrillic accents, the vowel points of Hebrew and Arabic, and the mark that makes an emoji. */
const accents = /[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f]|\ufe0f/g;
/** Letters that Unicode does not take apart. */
const plainForms: Record<string, string> = { ς: "σ", ł: "l", ø: "o", đ: "d", ħ: "h", æ: "ae", œ: "oe" };

/** Without case and accents. Each character folds by itself, so a place in the result can be traced back. */
export function fold(text: string): string {
  const lower = text.normalize("NFKD").toUpperCase().toLowerCase();
  return lower.replace(accents, "").replace(/[ςłøđħæœ]/g, (letter) => plainForms[letter] ?? letter);
}

/** Scripts that put no spaces between words. */
const unspaced = String.raw`\p{sc=Han}\p{sc=Hira}\p{sc=Kana}\u3099\u309a\u30fc\p{sc=Thai}\p{sc=Laoo}\p{sc=Khmr}\p{sc=Mymr}`;
const letter = String.raw`[[\p{L}\p{N}\p{M}]--[${unspaced}]]`;
/** Bounded, since matching a run takes stack. */
const runs = new RegExp(`([${unspaced}]{1,10000})|${letter}{1,10000}`, "gv");
const endsInLetter = new RegExp(`${letter}$`, "v");
const startsWithLetter = new RegExp(`^${letter}`, "v");

const cut = (word: string): string =>
  word.length > limits.search.wordChars ? [...word].slice(0, limits.search.wordChars).join("") : word;

/** Each character with the next. The last stands alone, so that every character begins some pair. */
function pairsOf(run: string): string[] {
  return (run.match(/.\p{M}*/gu) ?? []).map((character, index, all) => cut(character + (all[index + 1] ?? "")));
}

/** What the index keeps of a text. */
export function* wordsOf(text: string): Generator<string> {
  for (const [run, isUnspaced] of fold(text).matchAll(runs)) {
    if (isUnspaced) yield* pairsOf(run);
    else yield cut(run);
  }
}

/** Every ending of a title's words, so that a search finds any part of one. */
export function endingsOf(title: string): string[] {
  return [...wordsOf(title)].flatMap((word) => [...word].map((_, start, all) => all.slice(start).join("")));
}

export interface Term extends IndexTerm {
  isUnspaced: boolean;
}

/** What a session must have all of to match a search. */
export function termsOf(search: string): Term[] {
  const terms = [...fold(search).matchAll(runs)].flatMap(([run, isUnspaced]): Term[] => {
    // One or two letters would begin too many words.
    if (!isUnspaced) return [{ word: cut(run), isPrefix: run.length > 2, isUnspaced: false }];
    const pairs = pairsOf(run);
    return (pairs.length > 1 ? pairs.slice(0, -1) : pairs).map((word) => ({ word, isPrefix: true, isUnspaced: true }));
  });
  return [...new Map(terms.map((term) => [term.word, term])).values()];
}

/** Where a term matches in folded text. */
export function* placesOf({ word, isPrefix, isUnspaced }: Term, folded: string): Generator<number> {
  for (let at = folded.indexOf(word); at >= 0; at = folded.indexOf(word, at + 1)) {
    const end = at + word.length;
    const isInsideWord = !isUnspaced && endsInLetter.test(folded.slice(Math.max(at - 2, 0), at));
    if (!isInsideWord && (isPrefix || !startsWithLetter.test(folded.slice(end, end + 2)))) yield at;
  }
}
