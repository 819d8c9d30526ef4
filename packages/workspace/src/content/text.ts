import { type FileEntry, limits } from "@baton/protocol";

/** Whether an entry is small enough to be compared by line, should its content be text. */
export function mayBeText(entry: FileEntry): boolean {
  return entry.kind === "file" && entry.size <= limits.maxTextFileBytes;
}

export function isBinary(bytes: Uint8Array): boolean {
  return bytes.includes(0);
}

/** Undefined unless writing the text gives the same bytes back. A patch made of any other would damage the file. */
export function exactText(bytes: Uint8Array): string | undefined {
  try {
    return new TextDecoder("utf-8", { ignoreBOM: true, fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
