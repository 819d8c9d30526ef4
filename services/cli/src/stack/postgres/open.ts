import { closeSync, existsSync, fsyncSync, openSync, readdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf } from "@baton/protocol";
import { type Extension, PGlite } from "@electric-sql/pglite";

/** PGlite swallows whatever is thrown inside Postgres. Ending the process leads to a restart, with crash recovery. */
function crash(reason: string): never {
  console.error(reason);
  process.exit(1);
}

function syncStream({ nfd }: { nfd: number }): number {
  try {
    fsyncSync(nfd);
    return 0;
  } catch (error) {
    return crash(`The disk did not take a write: ${messageOf(error)}`);
  }
}

/** PGlite's file system ignores fsync. This hook is internal to it, which is why its version is pinned. */
const realFsync: Extension = {
  name: "fsync",
  setup: async (_, options) => ({
    emscriptenOpts: {
      ...options,
      preRun: [
        ...options.preRun,
        (module: { NODEFS: { stream_ops: object } }) => Object.assign(module.NODEFS.stream_ops, { fsync: syncStream }),
      ],
    },
  }),
};

/** The default method, fdatasync, has no such hook. */
const durableParams = [
  ...PGlite.defaultStartParams.filter((param) => param !== "-F"),
  ...["-c", "fsync=on", "-c", "wal_sync_method=fsync"],
];

function syncPath(path: string): void {
  const fd = openSync(path, "r");
  fsyncSync(fd);
  closeSync(fd);
}

/** Builds the database beside its place and then moves it in, so a first start that is cut short leaves none. */
async function create(directory: string): Promise<void> {
  const draft = `${directory}.new`;
  rmSync(draft, { recursive: true, force: true });
  await (await PGlite.create(draft)).close();
  for (const name of [".", ...readdirSync(draft, { recursive: true, encoding: "utf8" })]) syncPath(join(draft, name));
  renameSync(draft, directory);
  syncPath(dirname(directory));
}

/** The caller must hold the directory's lock: PGlite has none, and two processes would corrupt it silently. */
export async function openDurable(directory: string, settings: readonly string[] = []): Promise<PGlite> {
  if (!existsSync(directory)) await create(directory);
  // Without this file PGlite would make a new database over the old one.
  if (!existsSync(join(directory, "PG_VERSION"))) {
    crash(`${directory} is not a whole database. Restore it from a backup, or move it away to start afresh.`);
  }
  return PGlite.create(directory, {
    startParams: [...durableParams, ...settings.flatMap((setting) => ["-c", setting])],
    extensions: { realFsync },
    onStderr: (line) => (/^[^[]*\[\d+\] (PANIC|FATAL): /.test(line) ? crash(line) : false),
  });
}
