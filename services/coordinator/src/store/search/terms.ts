// A word is letters and digits, so these marks can't be mistaken for one, and nothing needs escaping.

/** Begins each ending of a title's words. */
export const titleMark = "^";
/** Is in every part of a session that has several. */
export const severalParts = "+";

export interface Term {
  word: string;
  /** It also finds the longer words that it begins. */
  isPrefix: boolean;
}

/** As a `tsquery`. */
export function queryOf({ word, isPrefix }: Term): string {
  return `('${word}'${isPrefix ? ":*" : ""} | '${titleMark}${word}':*)`;
}
