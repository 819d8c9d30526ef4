import { type FileEntry, limits } from "@baton/protocol";

/** Whether an entry is small enough to be compared by line, should its content be text. */
export function mayBeText(entry: FileEntry): boolean {
  return entry.kind === "file" && entry.size <= limits.maxTextFileBytes;
}

export function isBinary(bytes: Uint8Array): boolean {
  return bytes.includes(0);
}
