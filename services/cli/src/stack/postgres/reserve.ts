// A full disk is cleared by stopping turns and deleting sessions, and both write to the database. So a file holds some
// space back, and gives it up a little at a time. Given up all at once, it would go to whatever filled the disk.
import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, statfsSync, statSync, truncateSync } from "node:fs";
import { join } from "node:path";

const mebibyte = 2 ** 20;
/** Room for three 16 MiB segments of the write-ahead log, and for the tables to grow. */
const reserveBytes = 64 * mebibyte;
/** With less than this free, new work is refused, so that it never draws on the reserve. */
const lowBytes = 32 * mebibyte;

export class Reserve {
  readonly directory: string;
  readonly #path: string;

  constructor(directory: string) {
    this.directory = directory;
    this.#path = join(directory, "reserve");
  }

  get bytes(): number {
    return statSync(this.#path, { throwIfNoEntry: false })?.size ?? 0;
  }

  /** On the disk, outside the reserve. */
  get freeBytes(): number {
    const { bavail, bsize } = statfsSync(this.directory);
    return bavail * bsize;
  }

  /** What new work may still take. */
  spareBytes(): number {
    return Math.max(this.freeBytes - lowBytes, 0);
  }

  /** Grows to its full size, as far as that leaves room for new work. */
  fill(): void {
    // A file system that compresses would store zeros in no space.
    const block = randomBytes(mebibyte);
    while (this.bytes < reserveBytes && this.freeBytes > 2 * lowBytes) appendFileSync(this.#path, block);
  }

  /** False if nothing is left to give. */
  release(): boolean {
    const { bytes } = this;
    if (bytes > 0) truncateSync(this.#path, Math.max(bytes - mebibyte, 0));
    return bytes > 0;
  }

  /** Starting writes a few small files: locks, a login and NATS's settings. */
  makeRoomToStart(): void {
    if (existsSync(this.#path) && this.freeBytes < mebibyte) this.release();
  }
}
