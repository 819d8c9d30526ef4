import type { FileEntry } from "@baton/protocol";
import { mayBeText } from "../content/text.ts";
import { sameContent } from "../tree.ts";

export type Decision =
  | { action: "keep" }
  /** Give the user's file this mode, and the agent's content, both sides' lines, or no new content. */
  | { action: "take" | "merge" | "chmod"; mode: number }
  | { action: "conflict"; reason: string };

export const bothChanged = "you and the agent both changed it";

/** What becomes of the user's path, given that the agent left a file or a link there. */
export function decide(base: FileEntry | undefined, ours: FileEntry | undefined, theirs: FileEntry): Decision {
  if (!ours) {
    if (!base) return { action: "take", mode: theirs.mode };
    if (sameContent(base, theirs)) return { action: "keep" };
    return { action: "conflict", reason: "you deleted it and the agent changed it" };
  }
  const mode = ours.mode === base?.mode ? theirs.mode : ours.mode;
  if (sameContent(ours, theirs) || sameContent(base, theirs)) {
    return mode === ours.mode || ours.kind !== "file" ? { action: "keep" } : { action: "chmod", mode };
  }
  if (!base) return { action: "conflict", reason: "you have something else of that name" };
  if (sameContent(ours, base)) return { action: "take", mode };
  return [base, ours, theirs].every(mayBeText)
    ? { action: "merge", mode }
    : { action: "conflict", reason: bothChanged };
}
