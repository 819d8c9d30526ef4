import { existsSync, fdatasyncSync, fsyncSync, readdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { flushSync } from "@baton/config/replace-file";
import { messageOf } from "@baton/protocol";
import { type Extension, PGlite } from "@electric-sql/pglite";
import type { Reserve } from "./reserve.ts";

/** PGlite swallows whatever is thrown inside Postgres. Ending the process leads to a restart, with crash recovery. */
function crash(reason: string): never {
  console.error(reason);
  process.exit(1);
}

function syncStream({ nfd, path }: { nfd: number; path: string }): number {
  try {
    // A commit need not wait for the log's timestamps. Postgres does the same on Linux.
    (/\/pg_wal\/[0-9A-F]{24}$/.test(path) ? fdatasyncSync : fsyncSync)(nfd);
    return 0;
  } catch (error) {
    return crash(`The disk did not take a write: ${messageOf(error)}`);
  }
}

type Write = (stream: { path: string }, bytes: Int8Array, offset: number, length: number, position: number) => number;

/** ENOSPC, as Emscripten numbers it. */
const noSpace = 51;

/** Finishes a write that the disk has no room for, with space from the reserve. Temporary files get none. */
function drawingOn(reserve: Reserve, write: Write): Write {
  return (stream, bytes, offset, length, position) => {
    for (let done = 0; ; ) {
      try {
        done += write(stream, bytes, offset + done, length - done, position + done);
        if (done === length) return length;
      } catch (error) {
        const isFull = (error as { errno?: number }).errno === noSpace;
        if (!isFull || stream.path.includes("/pgsql_tmp/") || !reserve.release()) throw error;
      }
    }
  };
}

/** PGlite's file system ignores fsync. These hooks are internal to it, which is why its version is pinned. */
function diskHooks(reserve: Reserve): Extension {
  const hook = ({ NODEFS: { stream_ops: operations } }: { NODEFS: { stream_ops: { write: Write } } }): void => {
    Object.assign(operations, { fsync: syncStream, write: drawingOn(reserve, operations.write) });
  };
  return {
    name: "disk",
    setup: async (_, options) => ({ emscriptenOpts: { ...options, preRun: [...options.preRun, hook] } }),
  };
}

/** The default method, fdatasync, has no such hook. */
const durableParams = [
  ...PGlite.defaultStartParams.filter((param) => param !== "-F"),
  ...["-c", "fsync=on", "-c", "wal_sync_method=fsync"],
];

/** WebAssembly touches all of its buffers at the start, and keeps them. The system caches the same pages and can let go. */
const memoryParams = ["-c", "shared_buffers=16MB"];

/** Builds the database under another name and then renames it, so an interrupted first start leaves no half of one. */
async function create(directory: string): Promise<void> {
  const building = `${directory}.new`;
  rmSync(building, { recursive: true, force: true });
  await (await PGlite.create(building)).close();
  for (const name of [".", ...readdirSync(building, { recursive: true, encoding: "utf8" })])
    flushSync(join(building, name));
  renameSync(building, directory);
  flushSync(dirname(directory));
}

/** The caller must hold the directory's lock: PGlite has none, and two processes would corrupt it silently. */
export async function openDurable(
  directory: string,
  { reserve, settings = [] }: { reserve: Reserve; settings?: readonly string[] },
): Promise<PGlite> {
  if (!existsSync(directory)) await create(directory);
  // Without this file PGlite would make a new database over the old one.
  if (!existsSync(join(directory, "PG_VERSION"))) {
    crash(`${directory} is not a whole database. Restore it from a backup, or move it away to start afresh.`);
  }
  return PGlite.create(directory, {
    startParams: [...durableParams, ...memoryParams, ...settings.flatMap((setting) => ["-c", setting])],
    extensions: { disk: diskHooks(reserve) },
    onStderr: (line) => (/^[^[]*\[\d+\] (PANIC|FATAL): /.test(line) ? crash(line) : false),
  });
}
