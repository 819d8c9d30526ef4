import * as fs from "node:fs";
import { open } from "node:fs/promises";
import { relative, resolve } from "node:path";
import {
  asBuffer,
  type Cut,
  chunksAt,
  cutWhole,
  type FileStats,
  readFlags,
  release,
  requireWithin,
  runJob,
  wholeFileBytes,
} from "@baton/packs";
import { BatonError, type FileEntry, limits, messageOf } from "@baton/protocol";
import { directoryEntry, fileEntry, sameEntry, symlinkEntry } from "../tree.ts";
import type { Pacer } from "./pacer.ts";

export function hasErrno(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && "code" in error && codes.includes(String(error.code));
}

/** Undefined where the path, or a directory on the way to it, is gone. */
export function unlessGone<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch (error) {
    if (hasErrno(error, "ENOENT", "ENOTDIR", "ELOOP")) return undefined;
    throw error;
  }
}

export function lstat(path: string): fs.Stats | undefined {
  return unlessGone(() => fs.lstatSync(path, { throwIfNoEntry: false }));
}

/** A small file of settings. Anything else at that path, such as a FIFO that would block, counts as empty. */
export function readSettingsBytes(path: string, within?: string): Uint8Array {
  const stats = unlessGone(() => fs.statSync(path, { throwIfNoEntry: false }));
  if (!stats?.isFile() || stats.size > limits.maxTextFileBytes) return new Uint8Array();
  return unlessGone(() => openWithin(within, path, (fd) => fs.readFileSync(fd))) ?? new Uint8Array();
}

/** The same for one of git's files, which git reads only as UTF-8. */
export function readSettings(path: string): string {
  return new TextDecoder().decode(readSettingsBytes(path));
}

export function openWithin<Result>(within: string | undefined, path: string, use: (fd: number) => Result): Result {
  const fd = fs.openSync(path, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  try {
    requireWithin(within, fd);
    return use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

export function realPath(path: string): string {
  return unlessGone(() => fs.realpathSync.native(path)) ?? resolve(path);
}

/** The tree path of an absolute one, if it is inside the root. */
export function pathInside(root: string, absolute: string): string | undefined {
  const path = relative(root, absolute);
  return path === ".." || path.startsWith("../") ? undefined : path;
}

/** Turns a fault of the file system into one for the user. */
export function explain(error: unknown, failed: string, ifDenied = "Fix its permissions."): BatonError {
  if (error instanceof BatonError) return error;
  const next = hasErrno(error, "EACCES", "EPERM") ? ` ${ifDenied}` : "";
  return new BatonError("conflict", `${failed}: ${messageOf(error)}.${next}`, { cause: error });
}

/** With size and mode, what tells that a file is unchanged without reading it. */
export interface Stamp {
  ino: number;
  mtimeMs: number;
  ctimeMs: number;
}

export function stampOf({ ino, mtimeMs, ctimeMs }: FileStats): Stamp {
  return { ino, mtimeMs, ctimeMs };
}

export function sameStamp(a: Stamp | undefined, b: Stamp | undefined): boolean {
  return a !== undefined && a.ctimeMs === b?.ctimeMs && a.mtimeMs === b.mtimeMs && a.ino === b.ino;
}

/** FAT counts in twos of seconds. Kernels that keep fractions advance them at least every 10 ms. */
export const coarseTickMs = 2000;
const fineTickMs = 25;

/** A file changed in the present tick of its clock can change again and keep its stamp, so it gets none. */
export function settledStamp(stats: FileStats, nowMs: number): Stamp | undefined {
  const tickMs = stats.ctimeMs % 1000 === 0 ? coarseTickMs : fineTickMs;
  return nowMs - stats.ctimeMs > tickMs ? stampOf(stats) : undefined;
}

/** Where a path of the tree is read from. */
export interface Source {
  path: string;
  absolute: string;
  /** For the few small files of git that can't travel as they are. Text is Latin-1, so other bytes survive. */
  rewrite?: ((text: string) => string) | undefined;
  /** Git would ignore it. It is held only because an earlier checkpoint held it. */
  ignored?: boolean | undefined;
  /** It is read only if it proves to lie in this directory. */
  within?: string | undefined;
}

export interface Reading {
  entry: FileEntry;
  stamp?: Stamp | undefined;
}

/** `bytes` are good only until it is done. */
export type OnChunk = (hash: string, bytes: Uint8Array) => Promise<void> | void;

/** Undefined for what a tree can't hold, and for what is gone. */
export async function readEntry(source: Source, pacer: Pacer, onChunk?: OnChunk): Promise<Reading | undefined> {
  const stats = lstat(source.absolute);
  return stats?.isFile() ? readFile(source, pacer, onChunk) : stats && readOther(source, stats);
}

export function readOther({ path, absolute }: Source, stats: fs.Stats): Reading | undefined {
  if (stats.isDirectory()) return { entry: directoryEntry(path, stats.mode) };
  const target = stats.isSymbolicLink() ? unlessGone(() => fs.readlinkSync(absolute)) : undefined;
  return target === undefined ? undefined : { entry: symlinkEntry(path, target) };
}

/** No state that the file was in could be read whole. */
export class KeepsChanging extends BatonError {
  constructor(path: string) {
    super("conflict", `${path} keeps changing while it is read. Stop what writes to it.`);
  }
}

/** Reads a state that the file was in, or throws `KeepsChanging`. */
export async function readFile(source: Source, pacer: Pacer, onChunk?: OnChunk): Promise<Reading | undefined> {
  for (let attempt = 1; attempt <= limits.maxFileReads; attempt++) {
    const reading = await readOnce(source, pacer, onChunk);
    if (!reading?.changed) return reading;
    // A log never holds still, but a beginning that reads the same twice is a state that it was in.
    if (attempt > 1 && reading.changed === "text grew") {
      const again = await readOnce(source, pacer, undefined, reading.entry.size);
      if (sameEntry(again?.entry, reading.entry)) return reading;
    }
  }
  throw new KeepsChanging(source.path);
}

/** One pass over a file, or over its first `maxBytes`. `changed` is set if it was written to meanwhile. */
export async function readOnce(
  source: Source,
  pacer: Pacer,
  onChunk?: OnChunk,
  maxBytes = Number.POSITIVE_INFINITY,
): Promise<(Reading & { changed?: "text grew" | "otherwise" }) | undefined> {
  const fd = unlessGone(() => fs.openSync(source.absolute, readFlags));
  if (fd === undefined) return undefined;
  try {
    requireWithin(source.within, fd);
    const startMs = Date.now();
    const before = fs.fstatSync(fd);
    if (!before.isFile()) return readOther(source, before);
    const entry = fileEntry(source.path, before.mode, 0, []);
    let isText = true;
    for await (const { bytes, cuts } of stretchesOf(fd, Math.min(before.size, maxBytes), source.rewrite)) {
      // Unlike push, concat reserves no spare room, which adds up over a large tree.
      entry.chunks = entry.chunks.concat(cuts.map(({ hash }) => hash));
      for (const chunk of chunksAt(bytes, cuts)) {
        entry.size += chunk.bytes.length;
        isText &&= !asBuffer(chunk.bytes).includes(0);
        await onChunk?.(chunk.hash, chunk.bytes);
      }
      if (pacer.due) await pacer.rest();
    }
    const after = fs.fstatSync(fd);
    if (sameStamp(before, after) && before.size === after.size) return { entry, stamp: settledStamp(after, startMs) };
    return { entry, changed: isText && after.size > before.size ? "text grew" : "otherwise" };
  } finally {
    fs.closeSync(fd);
  }
}

/** The first bytes of a file, or fewer. */
export function readStart(absolute: string, length: number): Buffer {
  const buffer = Buffer.alloc(length);
  const fd = unlessGone(() => fs.openSync(absolute, readFlags));
  try {
    return buffer.subarray(0, fd === undefined ? 0 : fs.readSync(fd, buffer, 0, length, 0));
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
}

interface Stretch {
  bytes: Uint8Array;
  cuts: Cut[];
}

async function* stretchesOf(fd: number, size: number, rewrite: Source["rewrite"]): AsyncGenerator<Stretch> {
  if (rewrite || size <= wholeFileBytes) {
    // What a rewrite looks for could span two chunks, so it gets the whole text.
    let bytes = rewrite ? Buffer.from(rewrite(fs.readFileSync(fd, "latin1")), "latin1") : Buffer.allocUnsafe(size);
    if (!rewrite) bytes = bytes.subarray(0, fs.readSync(fd, bytes, 0, size, 0));
    yield { bytes, cuts: cutWhole(bytes) };
    return;
  }
  // A thread reads each stretch while the one before it is sent.
  let offset = 0;
  let next: Promise<Stretch> | undefined = runJob("readStretch", { fd, offset, size }, size);
  try {
    while (next) {
      const stretch: Stretch = await next;
      for (const cut of stretch.cuts) offset += cut.size;
      next = offset < size && stretch.cuts.length > 0 ? runJob("readStretch", { fd, offset, size }, size) : undefined;
      next?.catch(() => {});
      yield stretch;
      release(stretch.bytes);
    }
  } finally {
    // The caller is about to close the file.
    await next?.catch(() => {});
  }
}

export async function withFile<Result>(
  path: string,
  flags: string,
  use: (fd: number) => Promise<Result>,
): Promise<Result> {
  const file = await open(path, flags);
  try {
    return await use(file.fd);
  } finally {
    await file.close();
  }
}
