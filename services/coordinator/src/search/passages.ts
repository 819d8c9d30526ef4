import { type Event, limits, type Match } from "@baton/protocol";
import { fold, placesOf, type Term } from "./words.ts";

function endsOf(text: string): string {
  const chars = limits.search.recordEndChars;
  return text.length > 2 * chars ? `${text.slice(0, chars)}\n${text.slice(-chars)}` : text;
}

function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return value && typeof value === "object" ? Object.values(value).flatMap(stringsIn) : [];
}

/** The part of a record that a search finds. */
export function textOf(record: Event): string {
  switch (record.type) {
    case "user_message":
      return [endsOf(record.text), ...record.attachments.map(({ name }) => name)].join("\n");
    case "assistant_message":
      return endsOf(record.text);
    case "tool_use_start":
      return endsOf(stringsIn(record.input).join("\n"));
    case "tool_result":
      return endsOf(record.output);
    case "error":
      return record.message;
    default:
      return "";
  }
}

const pieceChars = 600;
/** Lines, with long ones cut at a space where they have one. */
const pieces = new RegExp(String.raw`[^\n]{1,${pieceChars}}(?=\s|$)|[^\n]{1,${pieceChars}}`, "gu");
const leadChars = 30;

/** The line with most of the terms. Of a long one, the piece that has them and some more on each side. */
function bestLine(whole: string, terms: readonly Term[]): string {
  // Folding a long output line by line is slow, so the lines with none of the terms are dropped first.
  const foldedLines = fold(whole).split("\n");
  const mayMatch = (_: string, at: number): boolean => terms.some(({ word }) => foldedLines[at]?.includes(word));
  const text = whole.split("\n").filter(mayMatch).join("\n");
  let best = { at: 0, count: 0 };
  for (const { 0: piece, index: at } of text.matchAll(pieces)) {
    const folded = fold(piece);
    const count = terms.filter((term) => !placesOf(term, folded).next().done).length;
    if (count > best.count) best = { at, count };
    if (count === terms.length) break;
  }
  const before = text.slice(Math.max(best.at - 2 * leadChars, 0), best.at).replace(/^.*\n/s, "");
  return before + text.slice(best.at, best.at + pieceChars + limits.search.matchChars).replace(/\n.*/s, "");
}

/** The stretches of `line` that match, in order and apart. */
function marksIn(line: string, terms: readonly Term[]): Match["marks"] {
  let [folded, start] = ["", 0];
  const sources: Match["marks"] = [];
  for (const character of line) {
    folded += character < "\x80" ? character.toLowerCase() : fold(character);
    while (sources.length < folded.length) sources.push({ start, end: start + character.length });
    start += character.length;
  }
  const found = terms.flatMap((term) =>
    [...placesOf(term, folded)].map((at) => ({
      start: sources[at]?.start ?? 0,
      end: sources[at + term.word.length]?.start ?? line.length,
    })),
  );
  const marks: Match["marks"] = [];
  for (const mark of found.sort((a, b) => a.start - b.start)) {
    const last = marks.at(-1);
    if (last && mark.start <= last.end) last.end = Math.max(last.end, mark.end);
    else marks.push(mark);
  }
  return marks;
}

/** The record's line that has most of the terms, from a little before the first. */
export function matchIn(record: Event, terms: readonly Term[]): Match | undefined {
  const line = bestLine(textOf(record), terms).replace(/\s+/g, " ").trim();
  const [first] = marksIn(line, terms);
  if (!first) return undefined;
  const earliest = Math.max(first.start - leadChars, 0);
  const start = earliest && earliest + line.slice(earliest, first.start).indexOf(" ") + 1;
  const end = start + limits.search.matchChars;
  const text = `${start > 0 ? "…" : ""}${line.slice(start, end)}${end < line.length ? "…" : ""}`.toWellFormed();
  return { seq: record.seq, turn: record.turn, text, marks: marksIn(text, terms) };
}
