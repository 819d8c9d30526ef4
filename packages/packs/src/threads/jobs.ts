// The work that threads take. A job is a synchronous function whose large input or output is the field `bytes`.
import * as fs from "node:fs";
import { BatonError, limits } from "@baton/protocol";
import { type Cut, chunksAt, cutByContent, sha256 } from "../format/chunker.ts";
import { buildPack, chunkOf, chunkSize, isIntact, type PackRecord, recordsOf } from "../format/pack.ts";

/** What was a file a moment ago may be a link or a FIFO by now. */
export const readFlags = fs.constants.O_RDONLY | fs.constants.O_NOFOLLOW | fs.constants.O_NONBLOCK;

export type FileStats = Pick<fs.Stats, "ino" | "birthtimeMs" | "mtimeMs" | "ctimeMs" | "mode">;

function statsOf({ ino, birthtimeMs, mtimeMs, ctimeMs, mode }: fs.Stats): FileStats {
  return { ino, birthtimeMs, mtimeMs, ctimeMs, mode };
}

/**
 * Throws unless what is open lies in the directory, if one is given. A running command can swap a directory for a link
 * after its path was checked, and only the kernel knows where an open file really is. Linux only.
 */
export function requireWithin(directory: string | undefined, fd: number): void {
  if (directory === undefined || `${fs.readlinkSync(`/proc/self/fd/${fd}`)}/`.startsWith(`${directory}/`)) return;
  throw new BatonError("conflict", "A path led out of the workspace through a link while it was being read.");
}

/** Undefined unless the file is a plain one of exactly that size once it has been read. */
function readInto(bytes: Buffer, path: string, within?: string): FileStats | undefined {
  let fd: number | undefined;
  try {
    fd = fs.openSync(path, readFlags);
    requireWithin(within, fd);
    const read = fs.readSync(fd, bytes, 0, bytes.length, 0);
    const stats = fs.fstatSync(fd);
    return stats.isFile() && stats.size === bytes.length && read === bytes.length ? statsOf(stats) : undefined;
  } catch {
    // The caller reads it again by itself, and then reports the fault.
    return undefined;
  } finally {
    if (fd !== undefined) fs.closeSync(fd);
  }
}

export interface NewFile {
  path: string;
  /** For messages. */
  name: string;
  mode: number;
  /** Of its one chunk. An empty file has none. */
  hash: string | undefined;
}

/** Creating it exclusively keeps the write from following a link. */
export function createFile(path: string, mode: number): number {
  return fs.openSync(path, "wx", mode);
}

/** Gives a new file its date, if asked, and whatever the umask took from its mode. */
export function finishFile(fd: number, mode: number, dateMs: number | undefined): FileStats {
  if (dateMs !== undefined) fs.futimesSync(fd, dateMs / 1000, dateMs / 1000);
  const stats = fs.fstatSync(fd);
  if ((stats.mode & 0o777) === mode) return statsOf(stats);
  fs.fchmodSync(fd, mode);
  return statsOf(fs.fstatSync(fd));
}

function chunkReader(pack: Uint8Array): (hash: string, fileName: string) => Buffer {
  const records = new Map<string, PackRecord>(recordsOf(pack).map((record) => [record.hash, record]));
  return (hash, fileName): Buffer => {
    const record = records.get(hash);
    if (!record) throw new BatonError("internal", `The content of ${fileName} was asked for and not sent.`);
    try {
      return chunkOf(record);
    } catch {
      throw new BatonError("internal", `The stored content of ${fileName} is damaged: it doesn't match its hash.`);
    }
  };
}

export const jobs = {
  nothing: (_: object): object => ({}),

  /** Reads and hashes small files of known sizes, one after another into `bytes`. */
  readFiles({ paths, sizes, within }: { paths: string[]; sizes: number[]; within?: string }): {
    bytes: Uint8Array;
    files: (undefined | (FileStats & { hash: string }))[];
  } {
    const bytes = Buffer.allocUnsafe(sizes.reduce((sum, size) => sum + size, 0));
    let offset = 0;
    const files = sizes.map((size, at) => {
      const content = bytes.subarray(offset, offset + size);
      offset += size;
      const stats = readInto(content, paths[at] as string, within);
      return stats && Object.assign(stats, { hash: sha256(content) });
    });
    return { bytes, files };
  },

  /** Reads and cuts the stretch of a large file that begins at `offset`. */
  readStretch({ fd, offset, size }: { fd: number; offset: number; size: number }): { bytes: Uint8Array; cuts: Cut[] } {
    const buffer = Buffer.allocUnsafe(Math.min(limits.readBytes, size - offset));
    const read = fs.readSync(fd, buffer, 0, buffer.length, offset);
    const bytes = buffer.subarray(0, read);
    return { bytes, cuts: cutByContent(bytes, read < buffer.length || offset + read === size) };
  },

  /** Packs those of the chunks in `bytes` that are `wanted`. */
  pack({ bytes, cuts, wanted }: { bytes: Uint8Array; cuts: Cut[]; wanted: boolean[] }): { bytes: Uint8Array } {
    return { bytes: buildPack([...chunksAt(bytes, cuts)].filter((_, at) => wanted[at])) };
  },

  /** Throws unless every record is what its hash says. It gives the pack back. */
  verify({ bytes }: { bytes: Uint8Array }): { bytes: Uint8Array } {
    const records = recordsOf(bytes);
    if (records.reduce((sum, record) => sum + chunkSize(record), 0) > limits.maxPackBytes) {
      throw new BatonError("too_large", `A pack may hold ${limits.maxPackBytes >> 20} MiB of content.`);
    }
    for (const record of records) {
      chunkOf(record);
      if (!isIntact(record)) throw new BatonError("invalid", `The checksum of chunk ${record.hash} is wrong.`);
    }
    return { bytes };
  },

  /** Creates small files from the pack in `bytes`. */
  writeFiles({ bytes, files, dateMs }: { bytes: Uint8Array; files: NewFile[]; dateMs: number | undefined }): {
    files: FileStats[];
  } {
    const read = chunkReader(bytes);
    const write = ({ path, name, mode, hash }: NewFile): FileStats => {
      const content = hash && read(hash, name);
      const fd = createFile(path, mode);
      try {
        if (content) fs.writeFileSync(fd, content);
        return finishFile(fd, mode, dateMs);
      } finally {
        fs.closeSync(fd);
      }
    };
    return { files: files.map(write) };
  },

  /** Adds chunks from the pack in `bytes` to an open file. */
  writeChunks({ bytes, fd, name, hashes }: { bytes: Uint8Array; fd: number; name: string; hashes: string[] }): {
    size: number;
  } {
    const read = chunkReader(bytes);
    let size = 0;
    for (const hash of hashes) {
      const chunk = read(hash, name);
      fs.writeFileSync(fd, chunk);
      size += chunk.length;
    }
    return { size };
  },
};

export type Jobs = typeof jobs;

/** A job's result or fault. An error loses its class and its code on the way between threads. */
export type Outcome = { output: object } | { message: string; code: string | undefined; isBaton: boolean };
