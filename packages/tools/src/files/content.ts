import { decodeText } from "@baton/protocol/text";
import type { Place } from "./territory.ts";

/** As much as git examines. */
export const sniffBytes = 8000;

export function isBinary(head: Uint8Array): boolean {
  return decodeText(head.subarray(0, sniffBytes)).includes("\0");
}

/** The image formats that both providers take. */
export function isViewableImage(mediaType: string): boolean {
  return /^image\/(png|jpeg|gif|webp)$/.test(mediaType);
}

/** A write to `place`, as a checkpoint wants to hear of it. */
export function changedBy(place: Place): string[] {
  return place.zone === "workspace" || place.zone === "executable" ? [place.shown] : [];
}
