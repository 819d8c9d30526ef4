export interface DiffLine {
  /** Its place in the patch. */
  index: number;
  kind: "added" | "removed" | "same" | "note";
  text: string;
  /** In the new file, or in the old one for a removed line. */
  number?: number;
}

const kinds: Record<string, DiffLine["kind"]> = { "+": "added", "-": "removed", " ": "same" };

/** Also reads what a strict parser refuses: a patch with its middle cut out. */
export function diffLines(patch: string): DiffLine[] {
  const lines = patch.replace(/\n$/, "").split("\n");
  const firstHunk = lines.findIndex((line) => line.startsWith("@@"));
  let next: { old: number; new: number } | undefined;
  return lines.slice(Math.max(0, firstHunk)).map((line, index) => {
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const kind = kinds[line.charAt(0)];
    if (hunk) next = { old: Number(hunk[1]), new: Number(hunk[2]) };
    else if (!kind && !line.startsWith("\\")) next = undefined;
    if (!kind) return { index, kind: "note", text: line };
    const number = kind === "removed" ? next?.old : next?.new;
    if (next && kind !== "added") next.old++;
    if (next && kind !== "removed") next.new++;
    return { index, kind, text: line.slice(1), number };
  });
}
