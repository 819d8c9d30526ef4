import { hashBytes } from "@baton/packs";
import type { FileEntry } from "@baton/protocol";
import type { Reading, Source, Stamp } from "../disk/disk.ts";
import type { Codec } from "./path-map.ts";

/** For a map that is only a set of paths. */
export const flagCodec: Codec<true> = { bytes: 0, write: () => true, read: () => true };

export const numberCodec: Codec<number> = {
  bytes: 8,
  write: (value, page, at) => page.writeDoubleLE(value, at) > 0,
  read: (page, at) => page.readDoubleLE(at),
};

export const stampCodec: Codec<Stamp> = {
  bytes: 24,
  write({ ino, mtimeMs, ctimeMs }, page, at): boolean {
    page.writeDoubleLE(ino, at);
    page.writeDoubleLE(mtimeMs, at + 8);
    page.writeDoubleLE(ctimeMs, at + 16);
    return true;
  },
  read: (page, at) => ({
    ino: page.readDoubleLE(at),
    mtimeMs: page.readDoubleLE(at + 8),
    ctimeMs: page.readDoubleLE(at + 16),
  }),
};

const shapes = ["directory", "empty file", "file"] as const;

/** Shape (1), mode (2), size (4) and hash. Links, and files of several chunks, are too few to matter. */
export const entryCodec: Codec<FileEntry> = {
  bytes: 7 + hashBytes,
  write({ kind, mode, size, chunks, target }, page, at): boolean {
    const [hash] = chunks;
    if (target || chunks.length > 1 || (mode & 0xffff) !== mode || size >>> 0 !== size) return false;
    if (kind !== "file" && (kind !== "directory" || hash)) return false;
    page[at] = shapes.indexOf(kind === "directory" ? kind : hash ? "file" : "empty file");
    page.writeUInt16LE(mode, at + 1);
    page.writeUInt32LE(size, at + 3);
    return !hash || page.write(hash, at + 7, hashBytes, "hex") === hashBytes;
  },
  read(page, at, path): FileEntry {
    const shape = shapes[page[at] as number];
    return {
      path,
      kind: shape === "directory" ? shape : "file",
      mode: page.readUInt16LE(at + 1),
      size: page.readUInt32LE(at + 3),
      chunks: shape === "file" ? [page.toString("hex", at + 7, at + 7 + hashBytes)] : [],
      target: "",
    };
  },
};

/** Whether there is a stamp (1), the stamp, and the entry. */
export const readingCodec: Codec<Reading | undefined> = {
  bytes: 1 + stampCodec.bytes + entryCodec.bytes,
  write(reading, page, at): boolean {
    page[at] = reading?.stamp && stampCodec.write(reading.stamp, page, at + 1) ? 1 : 0;
    return reading !== undefined && entryCodec.write(reading.entry, page, at + 1 + stampCodec.bytes);
  },
  read: (page, at, path) => ({
    entry: entryCodec.read(page, at + 1 + stampCodec.bytes, path),
    stamp: page[at] ? stampCodec.read(page, at + 1, path) : undefined,
  }),
};

/** Nearly every file is read as it is, from its own path under the root, and so needs no row. */
export function sourceCodec(root: string, within: string | undefined): Codec<Source> {
  return {
    bytes: 0,
    write: ({ path, absolute, rewrite, ignored }) => !rewrite && !ignored && absolute === `${root}/${path}`,
    read: (_page, _at, path) => ({ path, absolute: `${root}/${path}`, within }),
  };
}
