// Linux's inotify, called directly. `fs.watch` hides an overflow of its queue and the closing of a mapped file, and
// can't be asked whether anything is still to come.
import { closeSync, constants, readFileSync, readSync, statfsSync } from "node:fs";
import { hasErrno } from "./disk.ts";

export const events = {
  modify: 0x2,
  attributes: 0x4,
  closeWrite: 0x8,
  movedFrom: 0x40,
  movedTo: 0x80,
  create: 0x100,
  delete: 0x200,
  deleteSelf: 0x400,
  moveSelf: 0x800,
  unmount: 0x2000,
  overflow: 0x4000,
  /** The watch is gone. */
  ignored: 0x8000,
};
const dontFollow = 0x0200_0000;
const closeOnExec = 0o200_0000;
const eventHeaderBytes = 16;

/** ext2 to ext4, XFS, Btrfs, tmpfs, overlayfs, F2FS and ZFS. On a network or FUSE mount, others can write unseen. */
const localFileSystems = [0xef53, 0x5846_5342, 0x9123_683e, 0x0102_1994, 0x794c_7630, 0xf2f5_2010, 0x2fc1_2fc1];

interface Calls {
  init(flags: number): number;
  addWatch(fd: number, path: string, mask: number): number;
  /** For all of this user's programs together. */
  maxWatches: number;
}

async function loadCalls(): Promise<Calls | undefined> {
  if (process.platform !== "linux") return undefined;
  const libc = (await import("koffi")).default.load(null);
  return {
    init: libc.func("int inotify_init1(int)"),
    addWatch: libc.func("int inotify_add_watch(int, const char *, uint32_t)"),
    maxWatches: Number(readFileSync("/proc/sys/fs/inotify/max_user_watches", "utf8")),
  };
}

let loading: Promise<Calls | undefined> | undefined;

export interface InotifyEvent {
  watch: number;
  mask: number;
  /** Inside a watched directory. Empty if the event is about the watched thing itself. */
  name: string;
}

export class Inotify {
  readonly maxWatches: number;
  readonly #calls: Calls;
  readonly #fd: number;
  readonly #buffer = Buffer.alloc(64 * 1024);

  private constructor(calls: Calls, fd: number) {
    this.#calls = calls;
    this.#fd = fd;
    this.maxWatches = calls.maxWatches;
  }

  /** Undefined where it is not to be had, or would not see every write under `root`. */
  static async open(root: string): Promise<Inotify | undefined> {
    loading ??= loadCalls().catch(() => undefined);
    const calls = await loading;
    if (!calls || !localFileSystems.includes(statfsSync(root).type >>> 0)) return undefined;
    const fd = calls.init(constants.O_NONBLOCK | closeOnExec);
    return fd < 0 ? undefined : new Inotify(calls, fd);
  }

  /** The watch is on the inode, so two names of one file give the same. Undefined if it was refused. */
  add(path: string, mask: number): number | undefined {
    const watch = this.#calls.addWatch(this.#fd, path, mask | dontFollow);
    return watch < 0 ? undefined : watch;
  }

  /** All that has happened so far. The kernel queues an event before the call that causes it returns. */
  *drain(): Generator<InotifyEvent> {
    const buffer = this.#buffer;
    for (let length = this.#read(); length > 0; length = this.#read()) {
      for (let at = 0; at < length; ) {
        const [watch = 0, mask = 0, , nameBytes = 0] = new Int32Array(buffer.buffer, buffer.byteOffset + at, 4);
        const start = at + eventHeaderBytes;
        at = start + nameBytes;
        yield { watch, mask, name: nameBytes > 0 ? buffer.toString("utf8", start, buffer.indexOf(0, start)) : "" };
      }
    }
  }

  close(): void {
    closeSync(this.#fd);
  }

  #read(): number {
    try {
      return readSync(this.#fd, this.#buffer);
    } catch (error) {
      if (hasErrno(error, "EAGAIN")) return 0;
      throw error;
    }
  }
}
