import { constants, createReadStream, type Stats, statSync } from "node:fs";
import { type FileHandle, link, mkdir, open, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import { archiveParts, type Event, type Session } from "@baton/protocol";

/** Text that is gathered before it is written. A snapshot below this size is cheap to copy, and keeps no spare. */
const batchChars = 1024 * 1024;

const identityOf = (stats: Stats | undefined): string => `${stats?.ino} ${stats?.size} ${stats?.mtimeMs}`;

/**
 * Writes one session's snapshot at a cost that follows the change. Records are added to a spare file, which then
 * trades places with the snapshot, so the snapshot is whole at every moment. The file that was replaced becomes the
 * next spare, and lacks only the last change.
 *
 * Its methods that write must not overlap. After one has failed, the object is of no further use.
 */
export class SnapshotFile {
  /** The `seq` of the last record that was added. */
  head = 0;
  readonly #path: string;
  readonly #sparePath: string;
  #unwritten: string[] = [archiveParts.opening];
  #unwrittenChars = 0;
  /** How much of the spare is right. */
  #spareBytes = 0;
  /** The snapshot as it was left, and its length up to the end of its last record. */
  #published?: { identity: string; recordBytes: number };
  #hasFailed = false;

  constructor(path: string, sparePath: string) {
    this.#path = path;
    this.#sparePath = sparePath;
  }

  /** False after a failure, or once someone else has changed or removed the snapshot. */
  get isUsable(): boolean {
    if (this.#hasFailed) return false;
    return !this.#published || identityOf(statSync(this.#path, { throwIfNoEntry: false })) === this.#published.identity;
  }

  /** Skips records that it has. Returns whether enough has gathered to `flush`. */
  add(records: readonly Event[]): boolean {
    for (const record of records) {
      if (record.seq !== this.head + 1 || this.#hasFailed) continue;
      const text = archiveParts.record(record, ++this.head);
      this.#unwritten.push(text);
      this.#unwrittenChars += text.length;
    }
    return this.#unwrittenChars >= batchChars;
  }

  flush(): Promise<void> {
    return this.#withSpare(async (spare) => {
      await this.#writeRecords(spare);
    });
  }

  /** Replaces the snapshot with one that holds every record added so far. `session` is asked at that moment. */
  publish(session: () => Session): Promise<void> {
    return this.#withSpare(async (spare) => {
      const closing = Buffer.from(archiveParts.closing({ ...session(), head: this.head }));
      await this.#writeRecords(spare);
      const recordBytes = this.#spareBytes;
      await writeAt(spare, closing, recordBytes);
      await spare.truncate(recordBytes + closing.length);
      await spare.sync();
      const identity = identityOf(await spare.stat());
      await this.#swap();
      this.#published = { identity, recordBytes };
    });
  }

  async discardSpare(): Promise<void> {
    this.#hasFailed = true;
    this.#unwritten = [];
    await rm(this.#sparePath, { force: true });
  }

  async #withSpare(work: (spare: FileHandle) => Promise<void>): Promise<void> {
    try {
      if (!this.isUsable) throw new Error(`${this.#path} will be written afresh at the session's next turn`);
      await mkdir(dirname(this.#path), { recursive: true, mode: 0o700 });
      // A spare that has vanished must not be made again with a hole in it.
      const flags = constants.O_WRONLY | (this.#spareBytes === 0 ? constants.O_CREAT : 0);
      const spare = await open(this.#sparePath, flags, 0o600);
      await work(spare).finally(() => spare.close());
    } catch (error) {
      await this.discardSpare().catch(() => {});
      throw error;
    }
  }

  /** Takes the unwritten records at once, before any wait. */
  async #writeRecords(spare: FileHandle): Promise<void> {
    const bytes = Buffer.from(this.#unwritten.splice(0).join(""));
    this.#unwrittenChars = 0;
    const end = (this.#published?.recordBytes ?? 0) - 1;
    const missing = this.#spareBytes <= end ? createReadStream(this.#path, { start: this.#spareBytes, end }) : [];
    for await (const chunk of missing) this.#spareBytes += await writeAt(spare, chunk, this.#spareBytes);
    this.#spareBytes += await writeAt(spare, bytes, this.#spareBytes);
  }

  /** No system call swaps two names everywhere, so the old snapshot gets a second name first. */
  async #swap(): Promise<void> {
    const oldBytes = this.#published?.recordBytes ?? 0;
    // For `isUsable`, which may be asked while the files trade places.
    this.#published = undefined;
    const kept = `${this.#sparePath}.tmp`;
    // Some file systems have no hard links. The next spare is then a copy.
    const isKept =
      oldBytes >= batchChars &&
      (await link(this.#path, kept).then(
        () => true,
        () => false,
      ));
    await rename(this.#sparePath, this.#path);
    if (isKept) await rename(kept, this.#sparePath);
    this.#spareBytes = isKept ? oldBytes : 0;
  }
}

/** A write may be short, as on a disk that is nearly full. */
async function writeAt(file: FileHandle, bytes: Buffer, position: number): Promise<number> {
  for (let done = 0; done < bytes.length; ) {
    done += (await file.write(bytes, done, bytes.length - done, position + done)).bytesWritten;
  }
  return bytes.length;
}
