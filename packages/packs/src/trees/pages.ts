// A tree is stored as chunks, like content. Its entries, sorted by path, are cut into leaf pages where a path's hash
// says so, and the list of those pages is cut into branch pages in the same way, up to one root. So equal stretches of
// two trees share their pages, and a change rewrites only the pages above it.
import { crc32 } from "node:zlib";
import { BatonError, type FileEntry } from "@baton/protocol";
import { asBuffer } from "../format/pack.ts";

/** A page, and the last path in or below it. */
export type PageRef = [last: string, hash: string];
export type Page = { entries: FileEntry[]; pages?: never } | { pages: PageRef[]; entries?: never };

type Row = [path: string, kind: FileEntry["kind"], mode: number, size: number, target: string, ...chunks: string[]];

export const averageItems = 32;
/** A page also ends once it is this large. */
export const fullPageBytes = 32 * 1024;
const kinds: readonly unknown[] = ["file", "directory", "symlink"];

/** Whether a page of this level ends after this path. Leaves are level 0. */
export function endsPage(path: string, level: number): boolean {
  // A CRC is linear, so it is scrambled: numbered names could otherwise miss every cut.
  return Math.imul(crc32(path), 0x9e37_79b1) >>> 0 < 2 ** 32 / averageItems ** (level + 1);
}

export function encodeEntry({ path, kind, mode, size, target, chunks }: FileEntry): string {
  return JSON.stringify([path, kind, mode, size, target, ...chunks] satisfies Row);
}

/** `items` are already JSON. */
export function encodePage(field: "entries" | "pages", items: readonly string[]): Buffer {
  return Buffer.from(`{"${field}":[${items.join()}]}`);
}

export function isHash(value: unknown): value is string {
  return typeof value === "string" && /^[0-9a-f]{64}$/.test(value);
}

function toEntry(row: Row): FileEntry {
  const [path, kind, mode, size, target] = row;
  if (typeof path !== "string" || typeof target !== "string" || !kinds.includes(kind)) throw new TypeError();
  return { path, kind, mode, size, chunks: row.slice(5) as string[], target };
}

export function malformed(hash: string): BatonError {
  return new BatonError("invalid", `The chunk ${hash} is not a page of a tree.`);
}

/** Checks only what reading needs. The coordinator checks the values before it stores a tree. */
export function parsePage(hash: string, bytes: Uint8Array): Page {
  try {
    const { entries, pages } = JSON.parse(asBuffer(bytes).toString());
    if (entries?.length > 0) return { entries: entries.map(toEntry) };
    if (pages.length > 0 && pages.every(([last, child]: PageRef) => typeof last === "string" && isHash(child))) {
      return { pages };
    }
  } catch {
    // Reported below.
  }
  throw malformed(hash);
}
