import { closest, distance } from "fastest-levenshtein";

/** The valid word that is most like a mistyped one, however little that is. */
export function nearest(word: string, valid: readonly string[]): string {
  return closest(word.slice(0, 100).toLowerCase(), valid);
}

/** A sentence, with a space before it, that names what a mistyped word likely means. Empty if no valid one is near. */
export function didYouMean(word: string, valid: readonly string[], show = (guess: string): string => guess): string {
  if (valid.length === 0) return "";
  const guess = nearest(word, valid);
  const [typed, meant] = [word.slice(0, 100).toLowerCase(), guess.toLowerCase()];
  // Two letters that changed places count as two edits.
  const isNear = distance(typed, meant) <= Math.max(2, meant.length / 3) && distance(typed, meant) < typed.length;
  return isNear || (typed.length > 2 && meant.startsWith(typed)) ? ` Did you mean ${show(guess)}?` : "";
}
