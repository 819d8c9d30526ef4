import { isUtf8 } from "node:buffer";
import { readdirSync, readlinkSync, type Stats } from "node:fs";
import { readdir } from "node:fs/promises";
import { openWithin, type Source, unlessGone } from "../disk/disk.ts";
import type { Pacer } from "../disk/pacer.ts";

export interface Visitor {
  pacer: Pacer;
  /** Git directories are passed over, as if they held nothing. */
  withoutGit?: boolean | undefined;
  /** The root, if nothing outside it may be read. */
  within?: string | undefined;
  /** A directory that is about to be listed. */
  entering?(source: Source, stats: Stats): void;
  /** A path that a checkpoint holds. */
  found(source: Source, stats: Stats): void;
  /** A top-most path that it doesn't. */
  skipped?(path: string, stats: Stats | undefined): void;
  /** A lock or half-written file of a git command, which would jam git on another machine. */
  transient?(path: string): void;
}

/** A directory that takes this much room lists too many names for one slice of the event loop. */
const largeDirectoryBytes = 128 * 1024;

export async function list(directory: string, stats: Stats, within?: string): Promise<string[]> {
  if (within) return unlessGone(() => openWithin(within, directory, (fd) => readdirSync(`/proc/self/fd/${fd}`))) ?? [];
  return stats.size > largeDirectoryBytes ? readdir(directory) : (unlessGone(() => readdirSync(directory)) ?? []);
}

/** Sockets, FIFOs and devices mean nothing on another machine, and a tree holds only UTF-8. */
export function canTravel(absolute: string, stats: Stats): boolean {
  if (!stats.isSymbolicLink()) return stats.isFile() || stats.isDirectory();
  const target = unlessGone(() => readlinkSync(absolute, "buffer"));
  return target !== undefined && isUtf8(target);
}
