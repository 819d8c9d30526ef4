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

/** A write to `place`, as a checkpoint wants to hear of it. */
export function changedBy(place: Place): string[] {
  return place.zone === "workspace" || place.zone === "executable" ? [place.shown] : [];
}
