import { closeSync, fchmodSync, openSync, writeFileSync } from "node:fs";
import { BatonError, type BlobStore, type FileEntry } from "@baton/protocol";
import { sha256 } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";
import { type OnProgress, permissionBits } from "../tree.ts";
import { download } from "./download.ts";

export interface WriteOptions {
  blobs: BlobStore;
  pacer: Pacer;
  /** Where a file goes. Nothing may be there: that keeps a write from following a link. */
  placeOf(entry: FileEntry): string;
  onWritten?(entry: FileEntry, fd: number): void;
  onProgress?: OnProgress | undefined;
}

export async function writeFiles(files: readonly FileEntry[], options: WriteOptions): Promise<void> {
  const totalBytes = files.reduce((sum, file) => sum + file.size, 0);
  let doneBytes = 0;
  let fd: number | undefined;
  try {
    for await (const { entry, hash, bytes, last } of download(files, options.blobs)) {
      if (hash !== undefined && sha256(bytes) !== hash) {
        throw new BatonError("internal", `The stored content of ${entry.path} is damaged: it doesn't match its hash.`);
      }
      fd ??= openSync(options.placeOf(entry), "wx", 0o600);
      writeFileSync(fd, bytes);
      if (last) {
        fchmodSync(fd, entry.mode & permissionBits);
        options.onWritten?.(entry, fd);
        closeSync(fd);
        fd = undefined;
      }
      doneBytes += bytes.length;
      options.onProgress?.(doneBytes, totalBytes);
      if (options.pacer.due) await options.pacer.rest();
    }
  } finally {
    if (fd !== undefined) closeSync(fd);
  }
}
