import { limits } from "@baton/protocol";
import type { PathMap } from "../compact/path-map.ts";
import type { Pacer } from "../disk/pacer.ts";
import { parentOf } from "../tree.ts";

const headerBytes = 12;
const modeOffset = 24;
const statBytes = 40;
const extendedFlag = 0x4000;

/** Adds the paths in an index file of version 2, 3 or 4 (see gitformat-index), and the directories above them. */
export async function addTrackedPaths(
  paths: PathMap<true>,
  index: Buffer,
  hashBytes: number,
  pacer: Pacer,
): Promise<void> {
  await pacer.each(entriesIn(index, hashBytes), ({ name }) => {
    for (let path = name; path && !paths.has(path); path = parentOf(path)) paths.set(path, true);
  });
}

/** Whether two index files stage the same content. They also hold file times, which any `git status` may refresh. */
export function stageAlike(a: Buffer, b: Buffer, hashBytes: number): boolean {
  const staged = (index: Buffer): string =>
    Array.from(entriesIn(index, hashBytes), ({ name, start }) => {
      const mode = index.toString("hex", start + modeOffset, start + modeOffset + 4);
      return mode + index.toString("hex", start + statBytes, start + statBytes + hashBytes) + name;
    }).join("\0");
  return staged(a) === staged(b);
}

function* entriesIn(index: Buffer, hashBytes: number): Generator<{ name: string; start: number }> {
  if (index.length < headerBytes || index.toString("latin1", 0, 4) !== "DIRC") return;
  const compressed = index.readUInt32BE(4) === 4;
  let name = index.subarray(0, 0);
  let start = headerBytes;
  for (let left = index.readUInt32BE(8); left > 0; left--) {
    let at = start + statBytes + hashBytes;
    if (at + 2 > index.length) return;
    at += index.readUInt16BE(at) & extendedFlag ? 4 : 2;
    // Version 4 gives how much to cut from the previous name, then what to append.
    let cut = -1;
    for (let more = compressed; more; at++) {
      const byte = index[at] ?? 0;
      cut = (cut + 1) * 128 + (byte & 127);
      more = byte > 127;
    }
    const end = index.indexOf(0, at);
    if (end < 0) return;
    const suffix = index.subarray(at, end);
    name = compressed ? Buffer.concat([name.subarray(0, name.length - cut), suffix]) : suffix;
    // No file has such a name, and in version 4 each could be longer than the last.
    if (name.length > limits.maxPathChars) return;
    yield { name: name.toString(), start };
    start = compressed ? end + 1 : start + ((end - start + 8) & ~7);
  }
}
