// write-file-atomic and atomically take a short write for a whole one, and so on a full disk they replace a good file
// with a part of the new one. Node's `writeFile` reports it.
import { closeSync, fsyncSync, openSync, renameSync, writeFileSync } from "node:fs";
import { rename, writeFile } from "node:fs/promises";

const privateAndSynced = { mode: 0o600, flush: true };

/** Whatever fails, the file holds its old text or the new. Only its owner may read it. One writer at a time. */
export async function replaceFile(path: string, text: string): Promise<void> {
  await writeFile(`${path}.tmp`, text, privateAndSynced);
  await rename(`${path}.tmp`, path);
}

export function replaceFileSync(path: string, text: string): void {
  writeFileSync(`${path}.tmp`, text, privateAndSynced);
  renameSync(`${path}.tmp`, path);
}

/** Flushes a file, or the names in a directory, to the disk. */
export function flushSync(path: string): void {
  const fd = openSync(path, "r");
  fsyncSync(fd);
  closeSync(fd);
}
