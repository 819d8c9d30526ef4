import { counted, limits } from "@baton/protocol";
import { decodeText, plainText } from "@baton/protocol/text";
import { FILE_HEADERS_ONLY, formatPatch, structuredPatch } from "diff";
import { clip } from "../text.ts";
import { isBinary } from "./content.ts";

const options = { context: 3, maxEditLength: limits.maxDiffLines };
/** Equal ends are skipped in steps of this size, and one step is kept for context. */
const stepChars = 4096;

/** A unified diff, or nothing if the files are equal, binary, or too far apart for it to be cheap. */
export function diffOf(name: string, before: Buffer, after: Buffer): string | undefined {
  if (isBinary(before) || before.equals(after)) return undefined;
  const { oldText, newText, skippedLines } = narrow(decodeText(before), decodeText(after));
  if (Math.max(oldText.length, newText.length) > limits.maxEditDiffChars) return undefined;
  const patch = structuredPatch(`a/${name}`, `b/${name}`, oldText, newText, undefined, undefined, options);
  for (const hunk of patch?.hunks ?? []) {
    hunk.oldStart += skippedLines;
    hunk.newStart += skippedLines;
  }
  return patch && clip(formatPatch(patch, FILE_HEADERS_ONLY));
}

/** Text that a call would remove or add, for the person who approves it. */
export function previewLines(sign: "-" | "+", text: string): string {
  return sign + clip(text, limits.previewBytes).replace(/\n$/, "").replaceAll("\n", `\n${sign}`);
}

/** What replacing a file would do, for the person who approves it. The counts cover the lines that are cut too. */
export function previewReplacement(before: Buffer, after: Buffer): string {
  if (before.equals(after)) return "[The content stays the same.]";
  const [oldText, newText] = [plainText(before), plainText(after)];
  if (isBinary(before)) return `[It is a binary file now.]\n${previewLines("+", newText)}`;
  const lines = diffOf("", before, after)?.replaceAll("\r\n", "\n").trimEnd().split("\n").slice(2);
  if (!lines) return `${previewLines("-", oldText)}\n${previewLines("+", newText)}`;
  const whole = lines.join("\n");
  const shown = clip(whole, 2 * limits.previewBytes);
  if (shown === whole) return whole;
  const count = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length;
  return `${shown}\n[In all, at least ${counted(count("-"), "line")} removed and ${count("+")} added.]`;
}

/** Drops whole lines that both texts start or end with, since the library would split and compare them all. */
function narrow(a: string, b: string): { oldText: string; newText: string; skippedLines: number } {
  const shortest = Math.min(a.length, b.length);
  let lead = 0;
  while (lead + stepChars <= shortest && a.startsWith(b.slice(lead, lead + stepChars), lead)) lead += stepChars;
  let trail = stepChars;
  while (
    lead + trail <= shortest &&
    a.endsWith(b.slice(-trail, b.length - trail + stepChars), a.length - trail + stepChars)
  ) {
    trail += stepChars;
  }
  const start = lead > stepChars ? a.lastIndexOf("\n", lead - stepChars) + 1 : 0;
  const end = a.indexOf("\n", a.length - trail + 2 * stepChars) + 1 || a.length;
  let skippedLines = 0;
  for (let at = 0; at < start; at = a.indexOf("\n", at) + 1) skippedLines++;
  return { oldText: a.slice(start, end), newText: b.slice(start, end + b.length - a.length), skippedLines };
}
