// Where a file is cut is part of the stored format: equal content must give equal chunks in every version.
import { hash } from "node:crypto";

const KiB = 1024;

/** A file up to this size is one chunk. */
export const wholeFileBytes = 1024 * KiB;
const minChunkBytes = 128 * KiB;
export const maxCutBytes = 512 * KiB;
/** Seventeen bits: past the minimum, a cut comes every 128 KiB on average. */
const cutMask = -1 << 15;
/** The rolling hash shifts one bit a byte, so it depends on this many bytes. */
const windowBytes = 32;

const gear = Int32Array.from({ length: 256 }, (_, byte) => hash("sha256", Uint8Array.of(byte), "buffer").readInt32BE());

export function sha256(bytes: Uint8Array): string {
  return hash("sha256", bytes);
}

/** The end of the chunk that begins at `start`, by a gear hash as in FastCDC. */
function nextCut(bytes: Uint8Array, start: number): number {
  const end = Math.min(bytes.length, start + maxCutBytes);
  const earliest = start + minChunkBytes;
  let rolling = 0;
  for (let at = earliest - windowBytes; at < end; at++) {
    rolling = ((rolling << 1) + (gear[bytes[at] as number] as number)) | 0;
    if ((rolling & cutMask) === 0 && at >= earliest) return at;
  }
  return end;
}

export interface Cut {
  hash: string;
  size: number;
}

/**
 * Cuts a stretch of a file that is over `wholeFileBytes`, starting at a cut. Unless the stretch ends the file, its
 * tail is left over, and must begin the next stretch.
 */
export function cutByContent(bytes: Uint8Array, endsFile: boolean): Cut[] {
  const cuts: Cut[] = [];
  for (let start = 0; start < bytes.length && (endsFile || start + maxCutBytes <= bytes.length); ) {
    const end = nextCut(bytes, start);
    cuts.push({ hash: sha256(bytes.subarray(start, end)), size: end - start });
    start = end;
  }
  return cuts;
}

/** The chunks of a whole file. */
export function cutWhole(bytes: Uint8Array): Cut[] {
  if (bytes.length > wholeFileBytes) return cutByContent(bytes, true);
  return bytes.length > 0 ? [{ hash: sha256(bytes), size: bytes.length }] : [];
}

/** Pairs each cut with its bytes. */
export function* chunksAt(bytes: Uint8Array, cuts: readonly Cut[]): Generator<{ hash: string; bytes: Uint8Array }> {
  let offset = 0;
  for (const { hash, size } of cuts) {
    yield { hash, bytes: bytes.subarray(offset, offset + size) };
    offset += size;
  }
}
