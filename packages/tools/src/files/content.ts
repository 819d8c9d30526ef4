import { decodeText } from "@baton/protocol/text";
import { isInWorkspace, type ResolvedPath } from "./session-paths.ts";

/** As much as git examines. */
export const sniffBytes = 8000;

export function isBinary(head: Uint8Array): boolean {
  return decodeText(head.subarray(0, sniffBytes)).includes("\0");
}

/** The paths to checkpoint after a write to `target`. */
export function changedBy(target: ResolvedPath): string[] {
  return isInWorkspace(target) ? [target.shown] : [];
}
