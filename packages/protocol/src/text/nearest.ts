import { closest } from "fastest-levenshtein";

/** The valid word that a mistyped one most likely means. */
export function nearest(word: string, valid: readonly string[]): string {
  return closest(word.slice(0, 100).toLowerCase(), valid);
}
