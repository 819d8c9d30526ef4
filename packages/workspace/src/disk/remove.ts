import type { Dirent } from "node:fs";
import { readdir, rm } from "node:fs/promises";
import { hasErrno, lstat } from "./disk.ts";

const filesAtOnce = 32;

/** The same as `rm -rf`. Node's own `rm` starts on all files at once, and takes 100 MB for a large workspace. */
export async function removeTree(path: string): Promise<void> {
  const files: string[] = [];
  for (const item of await itemsIn(path)) {
    if (item.isDirectory()) await removeTree(`${path}/${item.name}`);
    else files.push(`${path}/${item.name}`);
  }
  for (let start = 0; start < files.length; start += filesAtOnce) {
    await Promise.all(files.slice(start, start + filesAtOnce).map((file) => rm(file, { force: true })));
  }
  // This also takes what a running command has added meanwhile, and names that aren't UTF-8.
  await rm(path, { recursive: true, force: true, maxRetries: 3 });
}

async function itemsIn(path: string): Promise<Dirent[]> {
  try {
    return lstat(path)?.isDirectory() ? await readdir(path, { withFileTypes: true }) : [];
  } catch (error) {
    if (hasErrno(error, "ENOENT")) return [];
    throw error;
  }
}
