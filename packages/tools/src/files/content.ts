import { limits } from "@baton/protocol";
import { FILE_HEADERS_ONLY, formatPatch, structuredPatch } from "diff";
import { clip } from "../text.ts";
import type { Place } from "./territory.ts";

/** As much as git examines. */
export const sniffBytes = 8000;

/** The encoding of a file that starts with `head`, or nothing if it is binary. */
export function encodingOf(head: Buffer): "utf-8" | "utf-16le" | undefined {
  if (head[0] === 0xff && head[1] === 0xfe) return "utf-16le";
  return head.subarray(0, sniffBytes).includes(0) ? undefined : "utf-8";
}

/** The image formats that both providers take. */
export function isViewableImage(mediaType: string): boolean {
  return /^image\/(png|jpeg|gif|webp)$/.test(mediaType);
}

/** A unified diff, or nothing if the files are equal, binary, or too far apart for it to be cheap. */
export function diffOf(name: string, before: Buffer, after: Buffer): string | undefined {
  const encoding = encodingOf(before);
  if (encoding === undefined || before.equals(after)) return undefined;
  const [oldText, newText] = [before.toString(encoding), after.toString(encodingOf(after))];
  const options = { context: 3, maxEditLength: limits.maxDiffLines };
  const patch = structuredPatch(`a/${name}`, `b/${name}`, oldText, newText, undefined, undefined, options);
  return patch && clip(formatPatch(patch, FILE_HEADERS_ONLY));
}

/** A write to `place`, as a checkpoint wants to hear of it. */
export function changedBy(place: Place): string[] {
  return place.zone === "workspace" || place.zone === "executable" ? [place.shown] : [];
}
