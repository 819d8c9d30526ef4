import fs from "node:fs";
import { basename, dirname } from "node:path";
import { promisify } from "node:util";
import { limits } from "@baton/protocol";
import { resolvePath } from "./paths.ts";
import type { ResolvedPath } from "./session-paths.ts";

const { O_CREAT, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY, O_RDWR } = fs.constants;
const read = promisify(fs.read);
const write = promisify(fs.write);

const isLinux = process.platform === "linux";

/** A confined command could swap a directory for a link between the check of a path and its opening. */
function isAt(fd: number, path: string): boolean {
  return (isLinux ? fs.readlinkSync(`/proc/self/fd/${fd}`) : resolvePath("/", path)) === path;
}

export class OpenDirectory implements Disposable {
  /** On Linux it leads to this directory whatever is renamed meanwhile. */
  readonly path: string;
  readonly #fd: number;

  /** `path` is resolved. */
  constructor(path: string) {
    this.#fd = fs.openSync(path, O_RDONLY | O_DIRECTORY);
    this.path = isLinux ? `/proc/self/fd/${this.#fd}` : path;
    if (isAt(this.#fd, path)) return;
    fs.closeSync(this.#fd);
    throw new Error(`${basename(path)} is a link, or moved while it was being opened.`);
  }

  /** Also makes the directories above it. */
  static create(path: string): OpenDirectory {
    if (!fs.existsSync(path)) {
      using parent = OpenDirectory.create(dirname(path));
      fs.mkdirSync(`${parent.path}/${basename(path)}`, { recursive: true });
    }
    return new OpenDirectory(path);
  }

  [Symbol.dispose](): void {
    fs.closeSync(this.#fd);
  }
}

/** A regular file. Small transfers are synchronous, large ones leave the event loop. */
export class OpenFile implements Disposable {
  /** As it was when the file was opened. */
  readonly size: number;
  readonly modifiedAtMs: number;
  readonly #fd: number;

  constructor(target: ResolvedPath, mode: "read" | "edit" | "create") {
    // Without O_NONBLOCK, opening a named pipe would hang the whole node.
    const open = (path: string, flags: number): number => fs.openSync(path, flags | O_NOFOLLOW | O_NONBLOCK);
    try {
      this.#fd = open(target.path, mode === "read" ? O_RDONLY : O_RDWR);
    } catch (error) {
      if (mode !== "create" || (error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
      using parent = OpenDirectory.create(dirname(target.path));
      this.#fd = open(`${parent.path}/${basename(target.path)}`, O_RDWR | O_CREAT);
    }
    try {
      const stats = fs.fstatSync(this.#fd);
      if (stats.isDirectory()) throw new Error(`${target.shown} is a directory. Use list_directory.`);
      if (!stats.isFile()) throw new Error(`${target.shown} is a device, pipe or socket, not a file.`);
      if (!isAt(this.#fd, target.path)) throw new Error(`${target.shown} moved while it was being opened. Try again.`);
      this.size = stats.size;
      this.modifiedAtMs = stats.mtimeMs;
    } catch (error) {
      fs.closeSync(this.#fd);
      throw error;
    }
  }

  async read(position: number, maxBytes: number): Promise<Buffer> {
    const buffer = Buffer.allocUnsafe(maxBytes);
    const length =
      maxBytes <= limits.syncFileBytes && this.size <= limits.syncFileBytes
        ? fs.readSync(this.#fd, buffer, 0, maxBytes, position)
        : (await read(this.#fd, buffer, 0, maxBytes, position)).bytesRead;
    return buffer.subarray(0, length);
  }

  /** Writes in place, which keeps the file's mode, owner and hard links. */
  async replace(content: Buffer): Promise<void> {
    try {
      // The growth goes first, so that a full disk leaves the old content whole.
      await this.#write(content, this.size, content.length);
    } catch (error) {
      fs.ftruncateSync(this.#fd, this.size);
      throw error;
    }
    await this.#write(content, 0, Math.min(this.size, content.length));
    if (content.length < this.size) fs.ftruncateSync(this.#fd, content.length);
  }

  async #write(content: Buffer, start: number, end: number): Promise<void> {
    for (let at = start; at < end; ) {
      at +=
        end - at <= limits.syncFileBytes
          ? fs.writeSync(this.#fd, content, at, end - at, at)
          : (await write(this.#fd, content, at, end - at, at)).bytesWritten;
    }
  }

  [Symbol.dispose](): void {
    fs.closeSync(this.#fd);
  }
}
