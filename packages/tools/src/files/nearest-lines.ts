import { fold } from "./look-alikes.ts";

/** Enough of a line to recognise it. */
const comparedChars = 200;
/** Below this share of common letter pairs, a line is more misleading than helpful. */
const minSimilarity = 0.5;

const bare = (text: string): string[] =>
  fold(text)
    .split("\n")
    .map((line) => line.trim().slice(0, comparedChars));

/** The lines of `text` that are most like `wanted`, with the number of the first. */
export function nearestLines(text: string, wanted: string): { first: number; text: string } | undefined {
  const [lines, wantedLines] = [bare(text), bare(wanted.trimEnd())];
  const start = byEqualLines(lines, wantedLines) ?? bySimilarLine(lines, wantedLines);
  if (start === undefined) return undefined;
  const first = Math.max(start, 0);
  const end = start + wantedLines.length;
  return { first: first + 1, text: text.split("\n", end).slice(first).join("\n") };
}

/** Each line that both have votes, with its length, for where `wanted` would start. */
function byEqualLines(lines: string[], wanted: string[]): number | undefined {
  const positions = new Map(wanted.map((line, index) => [line, index]));
  const votes = new Map<number, number>();
  // A lone closing brace proves nothing.
  let best: { start?: number; votes: number } = { votes: Math.min(8, wanted.join("").length / 3) };
  for (const [index, line] of lines.entries()) {
    const position = positions.get(line);
    if (position === undefined) continue;
    const start = index - position;
    const total = (votes.get(start) ?? 0) + line.length;
    votes.set(start, total);
    if (total > best.votes) best = { start, votes: total };
  }
  return best.start;
}

function bySimilarLine(lines: string[], wanted: string[]): number | undefined {
  const longest = wanted.reduce((most, line) => (line.length > most.length ? line : most));
  const pairAt = (line: string, at: number): number => line.charCodeAt(at) * 0x4000 + line.charCodeAt(at + 1);
  const pairs = new Set(Array.from({ length: longest.length - 1 }, (_, at) => pairAt(longest, at)));
  let best: { start?: number; similarity: number } = { similarity: minSimilarity };
  for (const [index, line] of lines.entries()) {
    const common = new Set<number>();
    for (let at = 0; at < line.length - 1; at++) if (pairs.has(pairAt(line, at))) common.add(pairAt(line, at));
    // The wanted text may be a part of a line, so the line's own length only settles a tie.
    const similarity = common.size / pairs.size - line.length / 1e6;
    if (similarity > best.similarity) best = { start: index - wanted.indexOf(longest), similarity };
  }
  return best.start;
}
