import { mkdir, open, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { readRange } from "@baton/packs";
import { BatonError, isOutOfSpace, messageOf } from "@baton/protocol";
import type { Place } from "./place.ts";

/** A new name is on the disk only once its directory has been flushed. */
async function flushDirectory(path: string): Promise<void> {
  const directory = await open(path);
  await directory.sync().finally(() => directory.close());
}

export function directoryPlace(path: string): Place {
  const pathOf = (file: string): string => join(path, `${file}.pack`);
  const fail = (cause: unknown): never => {
    // A node waits out what is unavailable, and a full disk would hold its turn up with no cause shown.
    const code = isOutOfSpace(cause) ? "disk_full" : "unavailable";
    throw new BatonError(code, `Can't use the packs in ${path}: ${messageOf(cause)}.`, { cause });
  };
  async function write(file: string, bytes: Uint8Array): Promise<void> {
    if (await mkdir(path, { recursive: true, mode: 0o700 })) await flushDirectory(dirname(path));
    await writeFile(pathOf(file), bytes, { flag: "wx", mode: 0o600, flush: true });
    await flushDirectory(path);
  }
  return {
    name: "directory",
    describe: pathOf,
    write: (file, bytes) => write(file, bytes).catch(fail),
    read: (file, start, end) =>
      readRange(pathOf(file), start, end).catch((error) => (error.code === "ENOENT" ? undefined : fail(error))),
    remove: (file) => rm(pathOf(file), { force: true }).catch(fail),
  };
}
