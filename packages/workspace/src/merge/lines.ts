import { limits } from "@baton/protocol";
import { isBinary } from "../content/text.ts";

/** Replaces the lines of the base from `start` up to `end`. */
interface Hunk {
  start: number;
  end: number;
  text: string;
}

/** A three-way merge by line. Undefined where git would report a conflict: the sides changed the same or adjacent lines. */
export async function mergeLines(base: Buffer, ours: Buffer, theirs: Buffer): Promise<Buffer | undefined> {
  if ([base, ours, theirs].some(isBinary)) return undefined;
  // Latin-1 maps bytes to characters one to one, so any encoding and any line end survives.
  const lines = splitLines(base.toString("latin1"));
  const theirHunks = await hunksOf(lines, theirs.toString("latin1"));
  const mergeWith = async (text: string): Promise<string | undefined> => {
    const hunks = await hunksOf(lines, text);
    return hunks && theirHunks && combine(lines, [...hunks, ...theirHunks]);
  };
  const merged = await mergeWith(ours.toString("latin1"));
  if (merged === undefined) return undefined;
  // Among repeated lines a change has several possible places, and a second merge might apply it once more.
  return (await mergeWith(merged)) === merged ? Buffer.from(merged, "latin1") : undefined;
}

function splitLines(text: string): string[] {
  return text.match(/[^\n]*\n|[^\n]+/g) ?? [];
}

async function hunksOf(base: string[], text: string): Promise<Hunk[] | undefined> {
  const { diffArrays } = await import("diff");
  // With a callback, the comparison lets the event loop run between its steps.
  const changes = await new Promise<{ added: boolean; removed: boolean; value: string[] }[] | undefined>((callback) =>
    diffArrays(base, splitLines(text), { maxEditLength: limits.maxMergeEditLines, callback }),
  );
  if (!changes) return undefined;
  const hunks: Hunk[] = [];
  let line = 0;
  for (const { added, removed, value } of changes) {
    const start = line;
    if (!added) line += value.length;
    if (!added && !removed) continue;
    const last = hunks.at(-1);
    const hunk = last?.end === start ? last : { start, end: start, text: "" };
    if (hunk !== last) hunks.push(hunk);
    hunk.end = line;
    if (added) hunk.text += value.join("");
  }
  return hunks;
}

function combine(base: string[], hunks: Hunk[]): string | undefined {
  let merged = "";
  let last: Hunk | undefined;
  for (const hunk of hunks.toSorted((a, b) => a.start - b.start)) {
    if (last?.start === hunk.start && last.end === hunk.end && last.text === hunk.text) continue;
    if (last && hunk.start <= last.end) return undefined;
    merged += base.slice(last?.end ?? 0, hunk.start).join("") + hunk.text;
    last = hunk;
  }
  return merged + base.slice(last?.end ?? 0).join("");
}
